"""Checkpoints in file objects and behind URLs."""

import errno
import functools
import gzip
import http.server
import io
import os
import pathlib
import pickle
import socket
import tarfile
import threading
import tracemalloc
import uuid

import pytest

import anypickle
from anypickle import checkpoint
from anypickle.checkpoint._filesystem import atomic
from tests.support import needs

STATE = {"step": 3, "weights": pickle.PickleBuffer(bytearray(range(256)) * 9000)}


def is_state(loaded):
    return loaded["step"] == 3 and bytes(loaded["weights"]) == bytes(STATE["weights"])


class OneWay(io.RawIOBase):
    """A pipe that moves at most 1,000 bytes at a time."""

    def __init__(self, data=b""):
        self.inner = io.BytesIO(data)

    def read(self, size):
        return self.inner.read(min(size, 1000))

    def write(self, data):
        return self.inner.write(data[:1000])


def bytes_of(obj=STATE, **options):
    checkpoint.save(obj, file := OneWay(), **options)
    return file.inner.getvalue()


@pytest.mark.parametrize("compress", [None, True])
def test_a_stream_gets_the_very_bytes_that_a_file_does(path, compress):
    checkpoint.save(STATE, path, compress=compress, metadata={"a": 1})
    assert bytes_of(compress=compress, metadata={"a": 1}) == path.read_bytes()


@pytest.mark.parametrize("kind", [OneWay, io.BytesIO])
@pytest.mark.parametrize("mmap", [False, True])
def test_several_checkpoints_in_one_stream(kind, mmap):
    file = kind(b"x" + bytes_of() + bytes_of(2, compress=True) + b"rest")
    file.read(1)
    assert is_state(checkpoint.load(file, mmap=mmap))
    assert (checkpoint.load(file), file.read(9)) == (2, b"rest")


@pytest.mark.parametrize("mmap", [False, True])
def test_an_open_file_is_left_open_after_the_checkpoint(path, mmap):
    with open(path, "ab") as file:
        checkpoint.save(STATE, file, metadata={"a": 1})
        checkpoint.save(2, file)
    with open(path, "rb") as file:
        assert checkpoint.read_metadata(file) == {"a": 1}
        assert is_state(checkpoint.load(file, mmap=mmap))
        assert checkpoint.load(file, mmap=mmap) == 2


def test_a_socket_that_stays_open():
    ours, theirs = socket.socketpair()
    ours.settimeout(60)
    with ours, theirs, ours.makefile("rb") as source, theirs.makefile("wb") as sink:
        writer = threading.Thread(target=lambda: [checkpoint.save(x, sink) for x in (STATE, 1)])
        writer.start()
        assert is_state(checkpoint.load(source))
        assert checkpoint.load(source) == 1
        writer.join()


@pytest.mark.parametrize("kind", [OneWay, io.BytesIO])
def test_every_cut_and_every_flip_is_found_in_a_stream(kind, small_buffers):
    data = bytes_of([pickle.PickleBuffer(b"x" * 20)], metadata={"a": 1})
    flipped = (data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(len(data)))
    for damaged in [*(data[:n] for n in range(len(data))), *flipped]:
        with pytest.raises(anypickle.CorruptPayloadError):
            checkpoint.load(kind(damaged))


@pytest.mark.parametrize("kind", [OneWay, io.BytesIO])
def test_other_files_in_streams(kind):
    for data in pickle.dumps([1], 0), anypickle.dumps([1]), gzip.compress(bytes_of([1])):
        assert checkpoint.load(kind(data)) == [1]
    assert checkpoint.read_metadata(kind(bytes_of(metadata={"a": 1}))) == {"a": 1}
    with pytest.raises(anypickle.LoadError, match="a text file"):
        checkpoint.load(kind(b"some words\n"))


def test_a_failing_source_is_not_damage():
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > 9000:
                raise PermissionError("the credentials have expired")
            return super().read(size)

    for data in bytes_of(), gzip.compress(bytes_of(os.urandom(99_999))):
        with pytest.raises(PermissionError):
            checkpoint.load(Failing(data))


def test_text_streams_are_refused():
    with pytest.raises(TypeError, match="binary stream"):
        checkpoint.save(1, io.StringIO())


def test_the_plain_loaders_point_to_the_right_one():
    for load, source in (anypickle.loads, bytes_of()), (anypickle.load, OneWay(bytes_of())):
        with pytest.raises(anypickle.LoadError, match=r"checkpoint\.load") as caught:
            load(source)
        assert not isinstance(caught.value, anypickle.CorruptPayloadError)


def test_a_change_between_the_two_passes_is_an_error():
    memory = bytearray(3 << 20)

    def change(done, total):
        memory[-1] += bool(done)

    with pytest.raises(anypickle.DumpError, match="changed while"):
        checkpoint.save(pickle.PickleBuffer(memory), io.BytesIO(), progress=change)


@pytest.mark.parametrize("compress", [None, True])
def test_memory_stays_flat(compress):
    class Nowhere:
        write = len

    buffer = pickle.PickleBuffer(os.urandom(1 << 20) * 48)
    tracemalloc.start()
    try:
        checkpoint.save(buffer, Nowhere(), compress=compress)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_a_mount_that_cannot_seek_back(path, monkeypatch):
    class Mounted(io.BufferedWriter):
        def seek(self, *arguments):
            raise OSError(errno.EINVAL, "out-of-order write")

    def mounted(descriptor, mode, closefd=True, **options):
        return Mounted(io.FileIO(descriptor, "w", closefd))

    monkeypatch.setattr(atomic, "open", mounted, raising=False)
    checkpoint.save(STATE, path)
    assert path.read_bytes() == bytes_of()
    assert os.listdir(path.parent) == [path.name]


@pytest.fixture
def url():
    return f"memory://{uuid.uuid4().hex}/lr[1]"


def fail_halfway(done, total):
    if done > total / 2:
        raise KeyboardInterrupt


@needs("fsspec")
def test_a_url_and_a_failed_upload(url, tmp_path, monkeypatch):
    import fsspec

    monkeypatch.chdir(tmp_path)
    assert checkpoint.try_load(f"{url}/a", "none") == "none"
    checkpoint.save(STATE, f"{url}/a", metadata={"a": 1})
    with pytest.raises(KeyboardInterrupt):
        checkpoint.save([STATE], f"{url}/a", progress=fail_halfway)
    assert is_state(checkpoint.try_load(f"{url}/a", mmap=True))
    assert checkpoint.read_metadata(f"{url}/a") == {"a": 1}
    assert len(fsspec.filesystem("memory").ls(url)) == 1
    assert os.listdir() == []
    with pytest.raises(anypickle.LoadError, match="a folder"):
        checkpoint.load(url)


@needs("fsspec")
def test_a_series_behind_a_url(url):
    import fsspec

    system, series = fsspec.filesystem("memory"), checkpoint.Checkpoints(url, keep=2)
    assert series.load_latest() is None
    system.pipe_file(f"{url}/.step.1-{'0' * 16}.anypickle-upload", b"of a killed writer")
    assert [series.save(step, step) for step in range(4)][-1] == f"{url}/step-000000003.ckpt"
    assert (series.steps(), len(system.ls(url))) == ([2, 3], 2)
    system.pipe_file(series.path(3), bytes_of()[:99])
    with pytest.warns(RuntimeWarning, match="truncated"):
        assert series.load_latest() == (2, 2)


@needs("fsspec")
def test_another_loader_gets_a_local_copy(url):
    import fsspec

    def loader(path):
        return pickle.loads(pathlib.Path(path).read_bytes())

    for data, result in (pickle.dumps([1]), [1]), (pickle.dumps([1])[:-2], None):
        fsspec.filesystem("memory").pipe_file(url, data)
        assert checkpoint.try_load(url, loader=loader) == result
    fsspec.filesystem("memory").pipe_file(url, b"x,y\n1,2\n")
    with pytest.raises(pickle.UnpicklingError):
        checkpoint.try_load(url, loader=loader)


@needs("fsspec")
@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cache_does_not_hide_a_new_save(url, cache, tmp_path):
    options = {"storage_options": {cache: {"cache_storage": str(tmp_path)}}}
    for value in 1, 2:
        checkpoint.save(value, f"{cache}::{url}", **options)
        assert checkpoint.load(f"{cache}::{url}", **options) == value


@needs("fsspec")
def test_a_series_takes_storage_options_for_one_call(url):
    series = checkpoint.Checkpoints(url)
    series.save("a", 1, storage_options={})
    assert series.load_latest(storage_options={}) == ("a", 1)


def test_streams_that_cannot_seek_and_do_not_say_so():
    assert is_state(checkpoint.load(gzip.GzipFile(fileobj=OneWay(gzip.compress(bytes_of())))))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        (info := tarfile.TarInfo("a")).size = len(bytes_of())
        archive.addfile(info, io.BytesIO(bytes_of()))
    with tarfile.open(fileobj=OneWay(packed.getvalue()), mode="r|") as archive:
        assert is_state(checkpoint.load(archive.extractfile(archive.next())))


@needs("fsspec")
def test_a_file_url_is_a_local_path(tmp_path):
    series = checkpoint.Checkpoints((tmp_path / "run").as_uri())
    assert series.save(1, 1) == tmp_path / "run" / "step-000000001.ckpt"


def test_a_url_never_becomes_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="pathlib has taken a slash"):
        checkpoint.Checkpoints(pathlib.Path("s3://bucket/run"))
    with pytest.raises(ValueError, match=r"sftp://me:\*\*\*@host/a is a URL"):
        checkpoint.atomic_write("sftp://me:secret@host/a").__enter__()
    with pytest.raises(ValueError, match="is a URL"):
        checkpoint.remove_tree("s3://bucket/run")
    assert os.listdir() == []


def test_without_fsspec_the_extra_is_named(site):
    site.run("""
        import sys, anypickle.checkpoint
        sys.modules["fsspec"] = None
        with raises(ImportError, "s3://bucket/a is a URL", "pip install fsspec"):
            anypickle.checkpoint.try_load("s3://bucket/a")
    """)


@pytest.mark.engines
@needs("fsspec", "aiohttp")
def test_a_web_server_without_ranges(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(503) if "busy" in self.path else super().send_head()

    checkpoint.save(STATE, tmp_path / "a")
    (tmp_path / "cut").write_bytes((tmp_path / "a").read_bytes()[:-1])
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            start = f"http://127.0.0.1:{server.server_port}"
            assert is_state(checkpoint.load(f"{start}/a?signature=1"))
            assert checkpoint.try_load(f"{start}/b") is checkpoint.try_load(f"{start}/cut") is None
            with pytest.raises(Exception, match="503"):
                checkpoint.try_load(f"{start}/busy")
        finally:
            server.shutdown()
