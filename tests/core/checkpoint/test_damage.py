import contextlib
import logging
import pickle
import random
import struct
import tracemalloc

import pytest
import xxhash

import anypickle
from anypickle import checkpoint
from anypickle.checkpoint._container.manifest import Manifest
from anypickle.checkpoint._examine import facts_about, verify_file
from tests.support import program

METADATA, MANIFEST = slice(56, 58), 58
TABLE = MANIFEST + len(Manifest({}, {}, {}, []).encode())


def sample():
    return {"name": "x", "buffers": [pickle.PickleBuffer(bytearray(n)) for n in (20, 90)]}


def resealed(data):
    """With the checksums of the index and the header made right, as a forger would."""
    metadata_size, manifest_size, block_count = struct.unpack_from("<III", data, 16)
    index = data[56 : 56 + metadata_size + manifest_size + 20 * block_count]
    header = data[:40] + struct.pack("<Q", xxhash.xxh3_64_intdigest(index))
    return header + struct.pack("<Q", xxhash.xxh3_64_intdigest(header)) + data[56:]


@pytest.mark.parametrize(("compress", "mmap"), [(None, False), (None, True), (True, False)])
def test_every_flipped_bit_and_truncation_is_damage(path, small_buffers, compress, mmap):
    checkpoint.save(sample(), path, metadata={"k": 1}, compress=compress)
    whole = path.read_bytes()
    assert len(facts_about(path)["buffer_sizes"]) == 2
    variants = [*(whole[:size] for size in range(len(whole))), whole + b"\0"]
    for bit in range(8 * len(whole)):
        variants.append((int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)))
    for variant in variants:
        path.write_bytes(variant)
        with pytest.raises(anypickle.CorruptPayloadError):
            checkpoint.load(path, mmap=mmap)
        with pytest.raises(anypickle.CorruptPayloadError):
            verify_file(path)


@pytest.mark.parametrize(
    ("offset", "layout", "value"),
    [
        (16, "<Q", 2**60),
        (24, "<Q", 2**23),
        (24, "<Q", 0),
        (32, "<Q", 2**60),
        (TABLE, "<I", 1),
        (TABLE + 4, "<I", 2**32 - 1),
        (TABLE + 8, "<I", 0),
        (TABLE + 8, "<I", 1),
        (METADATA.start, "2s", b"{{"),
        (20, "<I", 2**31),
        (28, "<I", 2),
        (MANIFEST + 12, "2s", b"[]"),
    ],
)
def test_a_size_that_lies_allocates_nothing(path, offset, layout, value):
    checkpoint.save(sample(), path)
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, offset, value)
    path.write_bytes(resealed(bytes(data)))
    tracemalloc.start()
    try:
        with pytest.raises(anypickle.CorruptPayloadError) as caught:
            checkpoint.load(path)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
    assert "checksum" not in str(caught.value)


def test_a_newer_format_is_not_damage(path):
    checkpoint.save(1, path)
    data = path.read_bytes()
    path.write_bytes(resealed(data[:8] + b"\3" + data[9:]))
    with pytest.raises(anypickle.IncompatiblePayloadError, match=r"version 3.*Upgrade"):
        checkpoint.try_load(path)


def test_mutated_files_give_only_load_errors(path, small_buffers):
    seeds = [anypickle.dumps({1: [b"x"]}), *(pickle.dumps({1: [2.5, {3}]}, n) for n in (0, 2, 5))]
    for compress in None, True:
        checkpoint.save(sample(), path, compress=compress)
        seeds.append(path.read_bytes())
    choices, refused = random.Random(7), 0
    for _ in range(1500):
        data = bytearray(choices.choice(seeds))
        for _ in range(choices.randint(1, 3)):
            start = choices.randrange(len(data))
            data[start : start + choices.choice([1, 1, 1, 0, 4])] = choices.randbytes(1)
        with contextlib.suppress(struct.error):
            data = resealed(bytes(data)) if data.startswith(b"\x89APK") else data
        path.write_bytes(data)
        for read in facts_about, verify_file, lambda path: checkpoint.load(path, allow=()):
            try:
                read(path)
            except anypickle.LoadError:
                refused += 1
    assert refused > 3000


def test_try_load(path, caplog):
    assert checkpoint.try_load(path) is None
    assert caplog.records == []
    checkpoint.save([1], path)
    assert checkpoint.try_load(path, "default", allow=()) == [1]
    whole = path.read_bytes()
    for damaged in whole[:-1], b"", bytes(len(whole)), pickle.dumps([1] * 9)[:-2], b"garbage":
        path.write_bytes(damaged)
        assert checkpoint.try_load(path, "default") == "default"
        assert (caplog.records[-1].levelno, len(caplog.records)) == (logging.WARNING, 1)
        assert str(path) in caplog.text
        caplog.clear()


class Calls:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def with_pickle(path):
    with open(path, "rb") as file:
        return pickle.load(file)


@pytest.mark.parametrize(
    "obj",
    [
        Calls(__import__, ("no_such_module",)),
        Calls(open, ("no/such/file",)),
        Calls(anypickle.loads, (b"",)),
        Calls(pickle.loads, (b"",)),
    ],
)
def test_a_whole_file_that_fails_here_is_not_damaged(path, obj):
    for write in checkpoint.save, lambda obj, path: path.write_bytes(pickle.dumps(obj)):
        write(obj, path)
        with pytest.raises(anypickle.LoadError) as caught:
            checkpoint.try_load(path)
        assert not isinstance(caught.value, anypickle.CorruptPayloadError)
    with pytest.raises((ImportError, OSError, EOFError)):
        checkpoint.try_load(path, loader=with_pickle)
    path.write_bytes(path.read_bytes()[:5])
    assert checkpoint.try_load(path, "default", loader=with_pickle) == "default"


def test_no_permission_is_not_damage(site):
    site.run(program("unreadable_checkpoint"))
