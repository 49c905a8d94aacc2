import multiprocessing
import textwrap

import pytest

from tests.support import is_installed

PRELUDE = """
import multiprocessing, os, anypickle
from anypickle.workers import ProcessPoolExecutor, task, wrap_executor
from tests.core.workers.pools import context, loader_of, new_pool
"""


@pytest.fixture(params=multiprocessing.get_all_start_methods())
def method(request):
    return request.param


@pytest.fixture
def notebook(site, method):
    """Runs code in an interactive `__main__` that has `context` and `new_pool`."""
    if not is_installed("cloudpickle"):
        pytest.skip("needs cloudpickle")
    return lambda code: site.run_cell(PRELUDE + textwrap.dedent(code), env={"START_METHOD": method})


@pytest.fixture
def script(site, method):
    """The same in a script, which spawned workers import."""
    return lambda code: site.run_script(
        PRELUDE + textwrap.dedent(code), env={"START_METHOD": method}
    )
