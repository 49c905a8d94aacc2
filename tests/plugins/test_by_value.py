import json
import math
import shutil

import pytest

import anypickle
from tests.support import by_value_backends

pytestmark = by_value_backends

SHAPES = """
    import functools, anypickle
    RATE = 2

    @anypickle.by_value
    def scale(n): return RATE * n

    @anypickle.by_value
    class Square:
        class Corner: pass
        def area(self): return scale(8)

    def unmarked(): pass
"""


def send(site, source, folder):
    """Dump in one process, and take the code away."""
    site.run(f"import anypickle\n{source}\nopen('data', 'wb').write(anypickle.dumps(x))")
    shutil.rmtree(site.folder / folder)


def test_marked_functions_and_classes_at_any_depth(capable_backend, site):
    site.write("shapes/__init__.py", SHAPES)
    send(site, "from shapes import *\nx = {'k': [lambda: scale(2), Square()]}", "shapes")
    site.run("""
        import anypickle
        function, square = anypickle.load(open("data", "rb"))["k"]
        assert (function(), square.area(), square.Corner.__name__) == (4, 16, "Corner")
    """)


def test_what_is_not_marked_still_goes_by_name(capable_backend, site):
    site.write("shapes/__init__.py", SHAPES)
    send(site, "from shapes import unmarked as x", "shapes")
    site.run("""
        import anypickle
        with raises(anypickle.LoadError, "shapes"):
            anypickle.load(open("data", "rb"))
    """)


def test_a_marked_package(capable_backend, site):
    site.write("tools/__init__.py", "from . import text\ndef shout(s): return text.upper(s) + '!'")
    site.write("tools/text.py", "def upper(s): return s.upper()\nclass Word: pass")
    source = (
        "import tools\nanypickle.by_value(tools)\nx = lambda: tools.shout('a'), tools.text.Word()"
    )
    send(site, source, "tools")
    site.run("""
        import sys, anypickle
        function, word = anypickle.load(open("data", "rb"))
        assert (function(), type(word).__name__) == ("A!", "Word") and "tools" not in sys.modules
    """)


def test_a_marked_function_in_a_field_under_plain_pickle(capable_backend, site):
    site.write("shapes/__init__.py", SHAPES)
    source = "import pickle, shapes, tests.samples as s\nx = pickle.dumps(s.Holder(f=shapes.scale))"
    send(site, source, "shapes")
    site.run("""
        import pickle, anypickle
        assert pickle.loads(anypickle.load(open("data", "rb"))).f(2) == 4
    """)


@pytest.mark.pickle_backends("auto")
def test_wrappers_and_a_modules_shared_state_under_auto(capable_backend, site):
    source = """
        import functools
        count = 0
        def bump():
            global count
            count += 1
        @functools.cache
        def cached(): return 1
    """
    site.write("state/__init__.py", source)
    send(site, "import state\nx = state.bump, anypickle.by_value(state), state.cached", "state")
    site.run("""
        import anypickle
        bump, state, cached = anypickle.load(open("data", "rb"))
        bump()
        assert (state.count, state.bump, cached()) == (1, bump, 1)
    """)


@pytest.mark.pickle_backends("auto")
@pytest.mark.parametrize("target", [math, len, int, "json", json.JSONDecoder()], ids=type)
def test_what_cannot_be_marked(target):
    with pytest.raises(TypeError, match=r"compiled code|marks a function"):
        anypickle.by_value(target)
