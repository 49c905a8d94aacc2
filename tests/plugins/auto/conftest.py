import textwrap

import pytest

import anypickle
from tests.support import check_loaded, is_installed, new_process, program

# The receiver also passes on what it got, since a worker's results go through `auto` again.
PASS_ON = "import anypickle; print(anypickle.dumps(x).hex())\n"
RECEIVE = """
import pickle, sys, anypickle
payload, later = pickle.load(open("payloads", "rb"))
x = anypickle.loads(payload)
"""


@pytest.fixture(params=["local", "notebook"])
def travels(request):
    """Run `source`, which binds `x`, and then `check` on the copy in a new process.

    The source is once the body of a function, and once a cell of an interactive `__main__`.
    """
    if not is_installed("cloudpickle"):
        pytest.skip("needs cloudpickle")

    def travels(source, check):
        source, check = textwrap.dedent(source), textwrap.dedent(check)
        if request.param == "notebook":
            data = bytes.fromhex(new_process(f"{source}\n{PASS_ON}"))
            check_loaded(data, check)
            return
        namespace = {"__name__": "sender"}
        exec(f"def build():\n{textwrap.indent(source, '    ')}\n    return x", namespace)
        obj = namespace["build"]()
        data = anypickle.dumps(obj)
        assert type(anypickle.loads(data)) is type(obj)
        check_loaded(bytes.fromhex(check_loaded(data, PASS_ON + check).split()[0]), check)

    return travels


@pytest.fixture
def sends(site):
    """Run `cell`, which binds `x`, as a notebook does. Then run `check` on the copy elsewhere.

    Both sides can import `library`. The cell may bind `later` too: payloads for `check` to load.
    """
    if not is_installed("cloudpickle"):
        pytest.skip("needs cloudpickle")

    def sends(cell, check, library=""):
        site.write("library.py", library)
        site.write("cell", textwrap.dedent(cell).lstrip("\n"))
        site.run_cell(program("notebook_cell"))
        return site.run_cell(RECEIVE + textwrap.dedent(check))

    return sends
