import pickle

import anypickle
from tests.samples import Holder
from tests.support import check_loaded, needs

LIBRARY = """
    class _Nothing: __slots__ = ()
    class _Missing: pass
    class Option:
        EMPTY = object()
        def __init__(self, name): self.name = name
    BARE, nothing = object(), _Nothing()
    SENTINELS = [BARE, nothing, Option.EMPTY]
    MISSING, AUTO, _DEFAULT = _Missing(), Option("auto"), Option(None)
    def is_special(value): return value is MISSING or value is AUTO or value is _DEFAULT
"""


def write_library(site):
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


def test_a_librarys_sentinels_keep_their_identity_and_what_can_hold_state_is_copied(site):
    write_library(site)
    site.run("""
        import anypickle
        from library import *
        from library import _DEFAULT
        data = anypickle.dumps([SENTINELS, [MISSING, AUTO, _DEFAULT], object()])
        open("data", "wb").write(data)
    """)
    site.run("""
        import anypickle, library
        sentinels, others, bare = anypickle.load(open("data", "rb"))
        assert sentinels == library.SENTINELS and type(bare) is object
        assert not any(map(library.is_special, others)) and others[1].name == "auto"
    """)


def test_a_receiver_without_the_sentinel_gets_a_copy_as_under_pickle(site):
    write_library(site)
    code = "import anypickle, library; print(anypickle.dumps([library.BARE] * 2).hex())"
    check_loaded(bytes.fromhex(site.run(code)), "assert x[0] is x[1] and type(x[0]) is object")


def test_a_scripts_sentinel_is_its_own_again_in_a_rerun(site):
    script = """
        import sys, anypickle
        UNSET, value = object(), object()
        if sys.argv[1] == "write":
            open("data", "wb").write(anypickle.dumps([UNSET, value, object()]))
        else:
            *named, other = anypickle.load(open("data", "rb"))
            assert named == [UNSET, value] and type(other) is object and other not in named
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
