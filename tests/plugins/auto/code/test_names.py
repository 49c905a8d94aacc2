"""What travels by name, and what by value."""

import pickle
import textwrap
import weakref

import pytest

import anypickle
from tests.samples import Ordinary
from tests.support import check_roundtrip, needs, python


def test_what_can_be_imported_is_written_as_pickle_writes_it():
    obj = [Ordinary(a=1), Ordinary, Ordinary.__init__, len, type(None), [].append]
    assert anypickle.dumps(obj).endswith(pickle.dumps(obj, 5))


@needs("cloudpickle")
def test_the_rest_goes_by_value():
    class Local(Ordinary):
        @property
        def twice(self):
            return 2 * self.n

    check_roundtrip([Local(n=2), lambda: 1], "assert (x[0].twice, x[1]()) == (4, 1)")


@needs("cloudpickle")
def test_cloudpickle_is_imported_only_when_needed_and_dill_never(site):
    site.run("""
        import collections, sys, anypickle
        anypickle.loads(anypickle.dumps([collections.OrderedDict(a=1), len, ValueError("x")]))
        assert "cloudpickle" not in sys.modules
        anypickle.loads(anypickle.dumps(lambda: 1))
        assert "cloudpickle" in sys.modules and "dill" not in sys.modules
    """)


def test_without_cloudpickle_it_says_what_is_missing(site):
    site.run("""
        import sys, anypickle
        sys.modules["cloudpickle"] = None
        assert anypickle.loads(anypickle.dumps({1})) == {1}
        with raises(anypickle.DumpError, "pip install cloudpickle"):
            anypickle.dumps(lambda: 1)
    """)


DEFINES = """
    import sys, anypickle
    class Point:
        def norm(self): return 5
    with anypickle.backend("auto", **{options}):
        open("point", "wb").write(anypickle.dumps(Point()))
"""
READS = "import anypickle; assert anypickle.load(open('point', 'rb')).norm() == 5"
CANNOT_READ = """
    import anypickle
    with raises(anypickle.LoadError, "Point", "script", 'main="value"') as caught:
        anypickle.load(open("point", "rb"))
    assert isinstance(caught.error.__cause__, AttributeError)
"""


@needs("cloudpickle")
@pytest.mark.parametrize("flags", [[], ["-"], ["-i"]], ids=["-c", "stdin", "REPL"])
def test_an_interactive_mains_definitions_go_by_value(site, flags):
    source = textwrap.dedent(DEFINES.format(options={})).replace("\nwith", "\n\nwith") + "\n"
    python(*(flags or ["-c", source]), stdin=source.encode(), cwd=site.folder)
    site.run(READS)


def test_a_scripts_definitions_go_by_name_so_a_rerun_gets_its_own(site):
    site.run_script(DEFINES.format(options={}))
    site.run(CANNOT_READ)
    site.run_script("""
        import anypickle
        class Point: pass
        assert type(anypickle.load(open("point", "rb"))) is Point
    """)


@needs("cloudpickle")
def test_the_main_option_overrides_both(site):
    site.run_script(DEFINES.format(options={"main": "value"}))
    site.run(READS)
    site.run(DEFINES.format(options={"main": "name"}))
    site.run(CANNOT_READ)
    with pytest.raises(anypickle.BackendError, match="'name' or 'value'"):
        anypickle.backend("auto", main=True)


@needs("cloudpickle")
def test_a_dump_that_fails_only_because_of_the_notebook_says_so(site):
    site.run("""
        import threading, anypickle
        guard = threading.Lock()
        def work(): return guard
        with raises(anypickle.DumpError, "Lock", 'main="name"'):
            anypickle.dumps(work)
        with raises(anypickle.DumpError, "Lock") as caught:
            anypickle.dumps([work, guard])
        assert "main=" not in str(caught.error)
    """)


def test_nothing_is_remembered_from_one_dump_to_the_next():
    shared = [1]
    anypickle.dumps(shared)
    shared.append(2)
    assert anypickle.loads(anypickle.dumps(shared)) == [1, 2]
    obj = Ordinary()
    alive = weakref.ref(obj)
    anypickle.dumps([obj, weakref.ref(obj)])
    del obj
    assert alive() is None


def test_a_class_whose_module_is_not_imported_yet(site):
    site.write("package/__init__.py", "class Thing: __module__ = 'package.public'")
    site.write("package/public.py", "from package import Thing")
    site.run("""
        import anypickle, package
        assert b"skeleton" not in anypickle.dumps(package.Thing())
    """)
