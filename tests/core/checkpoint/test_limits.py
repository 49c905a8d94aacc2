"""What is too large or endless is refused at once, and odd files and folders are judged rightly."""

import collections
import errno
import io
import itertools
import os
import pickle
import struct
import sys
import threading

import pytest

import anypickle
from anypickle import checkpoint
from anypickle._compression import zstd
from tests.support import needs

pytestmark = pytest.mark.timeout(60)


def doubled(levels):
    value = [1]
    for _ in range(levels):
        value = [value, {"a": value}]
    return value


@pytest.mark.parametrize(
    "make",
    [lambda: range(10**9), lambda: range(10**30), lambda: doubled(60), lambda: ["x" * 9999] * 9999],
)
def test_endless_metadata(path, make):
    with pytest.raises(anypickle.DumpError, match="may take 16,777,216"):
        checkpoint.save(1, path, metadata={"a": make()})


@needs("numpy")
def test_a_huge_array_in_the_metadata(path):
    import numpy

    texts, nested = numpy.broadcast_to("x" * 9999, 10**6), numpy.array([None, None])
    nested[0] = range(10**10)
    for array in numpy.broadcast_to(0, (10**6, 10**6)), numpy.empty((10**10, 0)), texts, nested:
        with pytest.raises(anypickle.DumpError, match="may take"):
            checkpoint.save(1, path, metadata=[array])


def test_metadata_at_the_limit_is_taken(path):
    checkpoint.save(1, path, metadata=["x" * ((1 << 24) - 4)])
    assert len(checkpoint.read_metadata(path)[0]) == (1 << 24) - 4


class Endless:
    def __reduce__(self):
        return list, (), None, (threading.Lock() for _ in itertools.count())


def as_a_cause():
    error = ValueError(threading.Lock())
    error.__cause__ = KeyError(Endless())
    return error


@pytest.mark.pickle_backends("auto", "pickle", "cloudpickle")
@pytest.mark.parametrize("make", [Endless, as_a_cause, lambda: type("Local", (), {"a": Endless()})])
def test_endless_items_that_cannot_be_written(pickle_backend, make):
    with pytest.raises(anypickle.DumpError):
        anypickle.dumps(make())


def test_the_last_item_of_a_long_container_is_still_found():
    with pytest.raises(anypickle.DumpError, match=r"obj\[30000\]"):
        anypickle.dumps(collections.deque([*range(30_000), threading.Lock()]))


@pytest.mark.parametrize("protocol", range(6))
def test_a_cut_pickle_is_damage_under_allow(protocol):
    data = pickle.dumps({"a": [1, 300, 7e4, "text"], "d": collections.OrderedDict(x=1)}, protocol)
    for size in range(1, len(data)):
        with pytest.raises(anypickle.CorruptPayloadError):
            anypickle.load(io.BytesIO(data[:size]), allow=["stdlib"])


@pytest.mark.parametrize(
    "text",
    ["cat\ndog\ncow\nhorse\nchicken\nduck\n", "Very\nVague\nVerses\nI1\n", "hello", "I1\nI2\nI3\n"],
)
def test_text_is_not_damage(path, text):
    path.write_text(text)
    with pytest.raises(anypickle.LoadError, match="text"):
        checkpoint.try_load(path)


def test_a_pickle_with_a_wrong_frame_or_text_is_damage(path):
    data = pickle.dumps({"a": list(range(20)), "b": "x" * 2000}, 4)
    changes = [*((at, 1 << bit) for at in range(3, 11) for bit in range(8)), (15, 128), (999, 128)]
    for position, bit in changes:
        path.write_bytes(data[:position] + bytes([data[position] ^ bit]) + data[position + 1 :])
        assert checkpoint.try_load(path) in (None, pickle.loads(data))


def test_zstds_long_window(path):
    checkpoint.save({"step": 1000}, path)
    packer = zstd().ZstdCompressor(options={zstd().CompressionParameter.window_log: 31})
    path.write_bytes(packer.compress(path.read_bytes()) + packer.flush())
    assert checkpoint.try_load(path) == {"step": 1000}


def access_list(*entries):
    packed = (struct.pack("<HHI", tag, rights, who % 2**32) for tag, rights, who in entries)
    return struct.pack("<I", 2) + b"".join(packed)


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="needs Linux")
def test_an_access_list_is_kept_and_none_is_gained(path):
    name = "system.posix_acl_access"
    shared = access_list((1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1))
    checkpoint.save(1, path)
    try:
        os.setxattr(path.parent, "system.posix_acl_default", shared)
    except OSError:
        pytest.skip("the file system has no access lists")
    checkpoint.save(2, path)
    assert name not in os.listxattr(path)
    os.removexattr(path.parent, "system.posix_acl_default")
    os.setxattr(path, name, shared)
    checkpoint.save(3, path)
    assert os.getxattr(path, name) == shared


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="needs root, for a group")
def test_a_groups_rights_do_not_pass_to_another(path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EPERM, "not a member")

    checkpoint.save(1, path)
    os.chown(path, -1, 1234)
    path.chmod(0o664)
    monkeypatch.setattr(os, "fchown", refuse)
    checkpoint.save(2, path)
    assert path.stat().st_mode & 0o777 == 0o644


def test_a_file_system_that_counts_no_links(path, monkeypatch):
    real = os.fstat
    monkeypatch.setattr(os, "fstat", lambda n: os.stat_result((*real(n)[:3], 0, *real(n)[4:])))
    checkpoint.save(1, path)
    monkeypatch.setattr(os.path, "lexists", lambda name: False)
    with pytest.raises(OSError, match="vanishes"):
        checkpoint.save(2, path)
    assert checkpoint.load(path) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs fcntl")
@pytest.mark.parametrize("is_supported", [True, False])
def test_macos_gets_its_full_sync(path, monkeypatch, is_supported):
    import fcntl

    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "not on this share")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    checkpoint.save(1, path)
    assert calls == ([51] if is_supported else [51, "fsync"]) * 2  # the file, then its folder
