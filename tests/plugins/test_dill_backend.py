import threading

import pytest

import anypickle
from tests.support import check_roundtrip, needs

pytestmark = needs("dill")


@pytest.fixture(autouse=True)
def under_dill():
    with anypickle.backend("dill"):
        yield


def test_it_is_the_real_dill():
    check_roundtrip(threading.Lock(), "assert not x.locked()")


def test_pickles_tables_stay_as_they_were(site):
    site.run("""
        import copyreg, pickle, re, anypickle
        before = dict(pickle._Pickler.dispatch), dict(copyreg.dispatch_table)
        assert anypickle.loads(anypickle.dumps(lambda: 1, backend="dill"))() == 1
        assert (pickle._Pickler.dispatch, copyreg.dispatch_table) == before
    """)


def test_a_users_own_import_is_left_alone(site):
    site.run("""
        import pickle, dill, anypickle
        before = dict(pickle._Pickler.dispatch)
        anypickle.dumps(1, backend="dill")
        assert pickle._Pickler.dispatch == before and len(before) > 30
    """)


def test_functions_take_their_globals_unless_recurse_is_off(site):
    site.run("""
        import math, anypickle
        RATE, unused = 2, (n for n in [1])
        def even(n): return n == 0 or odd(n - 1)
        def odd(n): return n != 0 and even(n - 1)
        class Area:
            def of(self, r, check=even): return Area.__name__, check(4), math.floor(RATE * r)
        open("with", "wb").write(anypickle.dumps(Area(), backend="dill"))
        with anypickle.backend("dill", recurse=False):
            open("without", "wb").write(anypickle.dumps(lambda: RATE))
    """)
    site.run("""
        import anypickle
        assert anypickle.load(open("with", "rb")).of(1.5) == ("Area", True, 3)
        with raises(NameError, "RATE"):
            anypickle.load(open("without", "rb"))()
    """)


def test_recursive_local_functions():
    def factorial(n, *, base=1):
        return n * factorial(n - 1) if n else base

    def even(n):
        return n == 0 or odd(n - 1)

    def odd(n):
        return n != 0 and even(n - 1)

    factorial.me = factorial
    code = "assert x[0](4) == 24 and x[0].me is x[0] is x[2] and x[1](4) and not x[1](3)"
    check_roundtrip([factorial, even, factorial], code)


@pytest.mark.parametrize(
    ("mode", "options"), [("w", {}), ("wb", {}), ("w+", {}), ("r", {"fmode": 2})]
)
def test_a_handle_that_would_overwrite_its_file_is_refused(tmp_path, mode, options):
    path = tmp_path / "data"
    path.touch()
    refused = pytest.raises(anypickle.DumpError, match=r"(?s)overwrite.*data.*overwrite_files=True")
    with path.open(mode) as file, anypickle.backend("dill", **options), refused:
        anypickle.dumps({"log": file})
    with (
        pytest.raises(anypickle.DumpError, match="overwrite"),
        anypickle.backend("dill", **options),
    ):
        anypickle.dumps(file)  # closed, and dill would still open it


@pytest.mark.parametrize(
    ("mode", "options", "left"),
    [
        ("r", {}, "keep"),
        ("a", {}, "keep"),
        ("w", {"fmode": 1}, "keep"),
        ("w", {"overwrite_files": True}, ""),
    ],
)
def test_other_handles_go_through(tmp_path, mode, options, left):
    path = tmp_path / "data"
    path.touch()
    with path.open(mode) as file, anypickle.backend("dill", **options):
        path.write_text("keep")
        check_roundtrip(file, f"assert x.name == {str(path)!r}")
    assert path.read_text() == left


def test_standard_streams_go_through(site):
    site.run("""
        import sys, anypickle
        assert anypickle.loads(anypickle.dumps(sys.stdout, backend="dill")) is sys.stdout
    """)


def test_a_pinned_reader_supplies_load_options(site):
    site.run_script("""
        import anypickle
        class Point: pass
        data = anypickle.dumps(Point(), backend="dill")
        assert type(anypickle.loads(data)) is Point
        keeps_class = anypickle.get_backend("dill", ignore=True)
        assert type(anypickle.loads(data, backend=keeps_class)) is not Point
    """)


def test_the_output_holds_no_view_that_crashes_the_collector():
    chunks, _ = anypickle.current_backend().encode(list(range(100_000)), 5, None)
    assert set(map(type, chunks)) == {bytes}


def test_a_wrong_fmode_is_refused():
    with pytest.raises(anypickle.BackendError, match="fmode must be"):
        anypickle.backend("dill", fmode="handle")


def test_the_private_attributes_of_dills_pickler(site):
    site.run("""
        import dill, io, sys
        pickler = dill.Pickler(io.BytesIO())
        assert pickler._main is sys.modules["__main__"] and pickler._session is False
    """)


def test_arrays_go_out_of_band(site):
    pytest.importorskip("numpy")
    site.run("""
        import anypickle, numpy, pickle
        array, buffers = numpy.arange(100_000).reshape(2, -1), []
        arrays = [array, array, array.T, array[:, :9:2], numpy.array([len, None])]
        data = anypickle.dumps(arrays, backend="dill", buffer_callback=buffers.append)
        assert len(buffers) == 2 and len(data) < 2000
        open("data", "wb").write(pickle.dumps((data, [bytes(b.raw()) for b in buffers], arrays)))
    """)
    site.run("""
        import anypickle, numpy, pickle
        data, buffers, arrays = pickle.load(open("data", "rb"))
        x = anypickle.loads(data, buffers=buffers)
        assert x[0] is x[1] and all(map(numpy.array_equal, x, arrays))
    """)


def test_a_dill_that_is_too_old_is_unavailable_and_is_not_imported(site):
    site.write("dill-0.3.4.dist-info/METADATA", "Metadata-Version: 2.1\nName: dill\nVersion: 0.3.4")
    site.write("dill.py", "raise SystemExit('imported')")
    site.run("""
        import anypickle
        assert "dill" not in anypickle.available_backends()
        (row,) = [row for row in anypickle.list_backends() if row.name == "dill"]
        assert row.state == "missing" and "0.3.4 is installed" in row.problem
        with raises(anypickle.UnavailableBackendError, "pip install 'dill>=0."):
            anypickle.backend("dill")
    """)
