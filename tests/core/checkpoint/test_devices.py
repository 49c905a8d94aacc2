"""`map_location=`, as far as a machine without a GPU allows, and files larger than memory."""

import io
import os
import pickle
import sys

import pytest
from xxhash import xxh3_64_intdigest

import anypickle
from anypickle import checkpoint
from anypickle.checkpoint._container import layout
from tests.support import needs


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["checkpoint", "payload", "pickle"])
def from_a_gpu(request, torch, monkeypatch):
    """A file whose storages have the tag that torch gives those of the second GPU."""
    base, file = torch.arange(40_000.0), io.BytesIO()
    obj = {"base": base, "view": base[1:], "layer": torch.nn.Linear(2, 2).state_dict()}
    dump = {"checkpoint": checkpoint.save, "payload": anypickle.dump, "pickle": pickle.dump}
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:1")
        dump[request.param](obj, file)
    return lambda **options: checkpoint.load(io.BytesIO(file.getvalue()), **options)


@pytest.mark.engines
@pytest.mark.parametrize("allow", [None, ["torch"]])
def test_a_gpus_checkpoint_opens_without_one(torch, from_a_gpu, allow):
    for place in "cpu", torch.device("cpu"), {"cuda:1": "cpu"}, lambda storage, tag: storage:
        loaded = from_a_gpu(map_location=place, allow=allow)
        assert torch.equal(loaded["view"], torch.arange(1.0, 40_000))
    loaded = from_a_gpu(map_location="meta", allow=allow)
    assert (loaded["base"].device.type, loaded["layer"]["weight"].shape) == ("meta", (2, 2))


@pytest.mark.engines
def test_the_tag_is_stored_and_an_absent_device_is_no_damage(torch, from_a_gpu):
    tags = set()
    from_a_gpu(map_location=lambda storage, tag: tags.add(tag) or storage)
    assert tags == {"cuda:1"}
    for place in None, {"cuda:0": "cpu"}, lambda storage, tag: None:
        with pytest.raises(anypickle.LoadError, match="map_location") as caught:
            from_a_gpu(map_location=place)
        assert not isinstance(caught.value, anypickle.CorruptPayloadError)


@pytest.mark.engines
def test_a_series_and_try_load_take_it(torch, tmp_path):
    series = checkpoint.Checkpoints(tmp_path)
    path = series.save(torch.nn.Linear(200, 200), 1)
    assert series.load_latest(map_location="meta")[0].weight.is_meta
    assert checkpoint.try_load(path, map_location={"cpu": "meta"}).weight.is_meta
    assert checkpoint.salvage(path, map_location="meta")[0].weight.is_meta


def test_it_needs_no_torch_for_a_file_without_tensors(path):
    checkpoint.save([1], path)
    assert checkpoint.load(path, map_location="cpu") == [1]
    with pytest.raises(TypeError, match="map_location="):
        checkpoint.load(path, map_location=0)


@needs("psutil")
@pytest.mark.engines
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux refuses such a mapping")
def test_a_file_larger_than_memory_is_mapped(path):
    import psutil

    count = 2 * (psutil.virtual_memory().total + psutil.swap_memory().total) >> 20
    payload = anypickle.dumps(pickle.PickleBuffer(bytearray(1)), buffer_callback=lambda _: False)
    blank = layout.Block(1, 1 << 20, 1 << 20, xxh3_64_intdigest(bytes(1 << 20)), 0)
    blocks = [layout.Block(0, len(payload), len(payload), xxh3_64_intdigest(payload), 0)]
    start = layout.index_size(2, count + 1, False)
    start += -start % 64
    size = start + len(payload) + -len(payload) % 64 + (count << 20)
    path.write_bytes(
        layout.pack_index(b"{}", b"", blocks + [blank] * count, size, None).ljust(start, b"\0")
        + payload
    )
    os.truncate(path, size)  # the rest is a hole
    memory = checkpoint.load(path, mmap=True, verify=False)
    memory[-1] = 1
    assert (len(memory), memory[-2:].tolist()) == (count << 20, [0, 1])
