import gc
import pickle
import tracemalloc
import weakref

import pytest

import anypickle
from anypickle import checkpoint
from tests.samples import Json, Ordinary
from tests.support import needs, python

ways_to_load = pytest.mark.parametrize("mmap", [False, True])


def test_another_process_loads_it(path, pickle_backend):
    checkpoint.save(Ordinary(rows=[1, b"x" * 3_000_000]), path, metadata={"at": path.parent})
    code = "import sys, anypickle.checkpoint as c; print(len(c.load(sys.argv[1]).rows[1]))"
    assert python("-c", code, path) == "3000000"
    assert checkpoint.read_metadata(path) == {"at": str(path.parent)}


def test_a_backend_can_be_chosen_and_pinned(path):
    checkpoint.save([1], path, backend=Json())
    assert checkpoint.load(path, backend=Json()) == [1]
    assert checkpoint.read_metadata(path) == {}
    with pytest.raises(anypickle.ForbiddenError, match="'json'"):
        checkpoint.load(path, backend="pickle")


class LoadsLoudly:
    def __reduce__(self):
        return pytest.fail, ("loaded",)


def test_reading_metadata_loads_no_object(path):
    checkpoint.save(LoadsLoudly(), path, metadata={"step": 3})
    assert checkpoint.read_metadata(path) == {"step": 3}


@needs("cloudpickle")
def test_bytecode_is_saved_with_a_warning(path):
    with pytest.warns(UserWarning, match="tied to this Python version.*importable") as caught:
        checkpoint.save(eval("lambda: 1"), path)
    assert (caught[0].filename, checkpoint.load(path)()) == (__file__, 1)


def arrays():
    import numpy

    grid = numpy.arange(40_000.0).reshape(200, -1)
    frozen = numpy.frombuffer(grid.tobytes())
    return [
        *(grid, grid.T, grid[::2], grid.astype(">i4"), grid.astype("M8[s]"), grid.astype("U3")),
        *(frozen, frozen[:3], numpy.broadcast_to(1.0, (300, 300)), grid.view("f4,i4")),
        *(numpy.array(5), numpy.empty((0, 3)), numpy.array([None, "a"]), numpy.ones(600_000)),
    ]


@needs("numpy")
@ways_to_load
@pytest.mark.parametrize("compress", [None, True])
def test_arrays_come_back_equal_aligned_and_writable(path, pickle_backend, mmap, compress):
    checkpoint.save(arrays(), path, compress=compress)
    for array, copy in zip(arrays(), checkpoint.load(path, mmap=mmap), strict=True):
        assert (copy.dtype, copy.shape, copy.tolist()) == (array.dtype, array.shape, array.tolist())
        assert (copy.flags.writeable, copy.flags.aligned) == (True, True)
        assert copy.flags.f_contiguous or not array.flags.f_contiguous
    assert (path.stat().st_size < 1_000_000) == bool(compress)


@needs("numpy")
def test_a_mapped_array_is_a_private_view_of_the_file(path):
    import numpy

    checkpoint.save([numpy.ones(100_000), numpy.ones(20_001, "u4")], path)
    tracemalloc.start()
    mapped, other = checkpoint.load(path, mmap=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000
    assert mapped.ctypes.data % 64 == other.ctypes.data % 64 == 0
    mapped[0] = 5
    assert checkpoint.load(path)[0][0] == 1
    checkpoint.save([mapped], path)  # over the file that it maps
    assert mapped[:2].tolist() == checkpoint.load(path)[0][:2].tolist() == [5, 1]


@needs("pandas")
@ways_to_load
def test_a_frame_is_not_copied_or_kept(path, mmap):
    import numpy
    import pandas

    column = numpy.arange(1_000_000)
    frame = pandas.DataFrame({"n": column, "x": column / 2, "at": column.astype("M8[s]")})
    checkpoint.save(frame[:1], path)
    tracemalloc.start()
    checkpoint.save(frame, path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_500_000  # two blocks, of a frame of 24 MB
    copy = checkpoint.load(path, mmap=mmap)
    assert copy.equals(frame)
    copy.iloc[0, 0] = 7

    alive = weakref.ref(column)
    gc.disable()
    try:
        checkpoint.save(column, path)
        del column
        assert alive() is None
    finally:
        gc.enable()


@ways_to_load
def test_without_verifying_only_the_buffers_go_unchecked(path, mmap):
    checkpoint.save(["text", pickle.PickleBuffer(bytearray(100_000))], path)
    whole = path.read_bytes()
    path.write_bytes(whole[:-1] + b"\1")
    assert checkpoint.load(path, mmap=mmap, verify=False)[1][-1] == 1
    with pytest.raises(anypickle.CorruptPayloadError, match=path.name):
        checkpoint.load(path, mmap=mmap)
    path.write_bytes(whole.replace(b"text", b"test"))
    with pytest.raises(anypickle.CorruptPayloadError):
        checkpoint.load(path, mmap=mmap, verify=False)


def test_damage_is_found_by_every_thread(path):
    checkpoint.save(pickle.PickleBuffer(bytearray(40 << 20)), path)
    assert checkpoint.load(path) == bytes(40 << 20)
    with path.open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"\1")
    with pytest.raises(anypickle.CorruptPayloadError, match="block at byte"):
        checkpoint.load(path)


def test_progress(path, capsys):
    checkpoint.save(bytes(3_000_000), path)
    checkpoint.load(path)
    assert capsys.readouterr() == ("", "")
    checkpoint.save(bytes(3_000_000), path, progress=True)
    shown = capsys.readouterr().err
    assert shown.startswith("\rSaving state.ckpt |  ")
    assert shown.endswith("#| 100% of 3.0 MB\n")
    calls = []
    checkpoint.load(path, progress=lambda *counts: calls.append(counts))
    assert calls[0][0] == 0 < calls[2][0] < calls[-1][0] == calls[-1][1]


def test_saving_and_loading_at_exit(site):
    assert "40000000" in site.run("""
        import atexit
        from anypickle import checkpoint
        @atexit.register
        def last():
            checkpoint.save(bytes(40_000_000), "state")
            print(len(checkpoint.load("state")))
    """)


def test_without_the_zstd_library(site):
    checkpoint.save(bytes(1000), site.folder / "packed", compress=19)
    site.run("""
        import sys, anypickle
        sys.modules["backports.zstd"] = sys.modules["compression.zstd"] = None
        from anypickle import checkpoint
        with raises(anypickle.DumpError, "pip install"):
            checkpoint.save(1, "state", compress=True)
        with raises(anypickle.IncompatiblePayloadError, "pip install"):
            checkpoint.try_load("packed")
    """)
