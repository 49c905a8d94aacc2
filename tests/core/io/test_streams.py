import bz2
import gzip
import io
import lzma
import os
import pickle
import random
import socket
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import anypickle
from tests.support import program

OBJECTS = [None, {"a": 1}, b"x" * 1_000_000, "last"]


def dump_all(file):
    for obj in OBJECTS:
        anypickle.dump(obj, file)


def read_all(file, load=anypickle.load):
    objects = [load(file) for _ in OBJECTS]
    with pytest.raises(EOFError):
        load(file)
    return objects


class Trickle(io.RawIOBase):
    """A raw stream at its worst."""

    def __init__(self, data=b"", step=3):
        self.inner, self.step = io.BytesIO(data), step

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[: self.step])

    def write(self, data):
        return self.inner.write(data[: self.step])


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_files_in_append_mode(pickle_backend, tmp_path, opener):
    for obj in OBJECTS:
        with opener(tmp_path / "file", "ab") as file:
            anypickle.dump(obj, file)
    for load in anypickle.load, pickle.load:
        with opener(tmp_path / "file", "rb") as file:
            assert read_all(file, load) == OBJECTS


@pytest.mark.parametrize("buffering", [0, -1])
def test_pipes(buffering):
    source, sink = os.pipe()
    with ThreadPoolExecutor(1) as pool, open(source, "rb", buffering) as reader:
        result = pool.submit(read_all, reader)
        with open(sink, "wb", buffering) as writer:
            dump_all(writer)
        assert result.result(timeout=30) == OBJECTS


@pytest.mark.parametrize("buffering", [0, -1])
def test_load_does_not_wait_for_more_on_an_open_socket(buffering):
    left, right = socket.socketpair()
    right.settimeout(30)
    with left, right, right.makefile("rb", buffering) as reader:
        for obj in None, 5, b"", b"\xa7AP", 1.5, "text":
            for data in anypickle.dumps(obj), *(pickle.dumps(obj, n) for n in range(6)):
                left.sendall(data)
                assert anypickle.load(reader) == obj


def test_a_damaged_header_does_not_wait_for_more_on_an_open_socket():
    data = anypickle.dumps(None)
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        left, right = socket.socketpair()
        right.settimeout(30)
        with left, right, right.makefile("rb", 0) as reader:
            left.sendall(damaged)
            with pytest.raises(anypickle.LoadError) as caught:
                anypickle.load(reader)
            assert caught.value.__cause__ is None


@pytest.mark.parametrize("library", [bz2, gzip, lzma])
@pytest.mark.parametrize("dumps", [anypickle.dumps, pickle.dumps])
def test_a_truncated_compressed_file_is_no_clean_end(library, dumps):
    whole = library.compress(dumps(random.Random(0).randbytes(50_000)))
    cut = library.open(io.BytesIO(whole[:30_000]))
    with cut, pytest.raises(anypickle.CorruptPayloadError):
        anypickle.load(cut)


def test_short_reads_and_writes():
    sink = Trickle(step=5000)
    dump_all(sink)
    assert read_all(Trickle(sink.inner.getvalue(), step=7)) == OBJECTS


def test_short_writes_behind_a_proxy():
    sink = Trickle(step=5000)
    dump_all(types.SimpleNamespace(write=sink.write))
    assert read_all(io.BytesIO(sink.inner.getvalue())) == OBJECTS


def test_a_count_from_a_stream_that_is_not_raw_is_not_believed():
    sink = io.BytesIO()
    dump_all(types.SimpleNamespace(write=lambda data: sink.write(data) // 2))  # as if compressed
    assert read_all(io.BytesIO(sink.getvalue())) == OBJECTS


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_under_an_unbuffered_temporary_file(site):
    site.run(program("temporary_file_fills_up"))


@pytest.mark.parametrize("wrap", [Trickle, io.BytesIO, lambda d: io.BufferedReader(io.BytesIO(d))])
def test_payloads_and_plain_pickles_mix_in_one_stream(wrap):
    objects = [None, 1, b"bytes", "line\n", list(range(5000)), True]
    writers = [anypickle.dumps, *(lambda obj, n=n: pickle.dumps(obj, n) for n in range(6))]
    file = wrap(b"".join(write(obj) for obj in objects for write in writers))
    for obj in objects:
        assert [anypickle.load(file) for _ in writers] == [obj] * len(writers)
    assert file.read(1) == b""


def test_a_stream_that_would_block_is_no_clean_end():
    left, right = socket.socketpair()
    right.setblocking(False)
    with left, right, right.makefile("rwb", 0) as file:
        with pytest.raises(BlockingIOError):
            anypickle.load(file)
        with pytest.raises(BlockingIOError):
            anypickle.dump(bytes(50_000_000), file)


def test_a_path_or_a_text_stream_is_explained():
    with pytest.raises(TypeError, match="open binary stream, not str"):
        anypickle.dump(1, "file.pkl")
    with pytest.raises(TypeError, match="open binary stream, not str"):
        anypickle.load("file.pkl")
    with pytest.raises(TypeError, match="'rb'"):
        anypickle.load(io.StringIO("text"))
