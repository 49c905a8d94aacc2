import pickle

import anypickle
from tests.samples import Holder
from tests.support import check_loaded, needs

LIBRARY = """
    from markers import Sentinel
    class _Nothing: pass
    class Option:
        EMPTY = object()
        def __init__(self, name): self.name = name
    class Registry:
        def add(self): pass
    class MissingValueImputer(Option): pass
    IMPUTER, _DEFAULT = MissingValueImputer("mean"), Registry()
    BARE, nothing, UNSET, AUTO = object(), _Nothing(), Sentinel("not set"), Option("auto")
    ADMIN, registry = Option("root"), Registry()
    MARKERS = [BARE, nothing, UNSET, AUTO, Option.EMPTY]
"""


def write_library(site):
    site.write("markers.py", "class Sentinel:\n    def __init__(self, text): self.text = text")
    site.write("library.py", LIBRARY)


def test_standard_sentinels(travels):
    travels(
        """
        import configparser, dataclasses, functools, inspect, socket
        x = lambda a=dataclasses.MISSING, b=socket._GLOBAL_DEFAULT_TIMEOUT: [
            a, b, dataclasses.KW_ONLY, configparser._UNSET, inspect.Parameter.empty
        ]
        """,
        """
        import dataclasses, socket
        assert x()[:2] == [dataclasses.MISSING, socket._GLOBAL_DEFAULT_TIMEOUT]
        """,
    )


def test_a_librarys_markers_keep_their_identity_and_its_other_objects_are_copied(site):
    write_library(site)
    site.run("""
        import anypickle, library
        data = anypickle.dumps([library.MARKERS, library.ADMIN, library.registry, object()])
        open("data", "wb").write(data)
    """)
    site.run("""
        import anypickle, library
        markers, admin, registry, bare = anypickle.load(open("data", "rb"))
        assert markers == library.MARKERS and type(bare) is object
        for other in library.IMPUTER, library._DEFAULT:
            assert anypickle.loads(anypickle.dumps(other)) is not other
        assert admin is not library.ADMIN and registry is not library.registry
    """)


def test_a_receiver_without_the_marker_gets_a_copy_as_under_pickle(site):
    write_library(site)
    code = "import anypickle, library; print(anypickle.dumps([library.BARE] * 2).hex())"
    check_loaded(bytes.fromhex(site.run(code)), "assert x[0] is x[1] and type(x[0]) is object")


def test_a_scripts_marker_is_its_own_again_in_a_rerun(site):
    script = """
        import sys, anypickle
        UNSET, value = object(), object()
        if sys.argv[1] == "write":
            open("data", "wb").write(anypickle.dumps([UNSET, value]))
        else:
            marker, other = anypickle.load(open("data", "rb"))
            assert marker is UNSET and other is not value
    """
    site.run_script(script, "write")
    site.run_script(script, "read")


@needs("cloudpickle")
def test_under_another_pickler():
    from dataclasses import MISSING

    with anypickle.backend("auto"):
        data = pickle.dumps(Holder(function=lambda value=MISSING: value))
    code = "import dataclasses; assert x.function() is dataclasses.MISSING"
    check_loaded(data, code, loader="pickle")
