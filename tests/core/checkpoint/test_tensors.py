import pickle

import pytest

import anypickle
from anypickle import _rebuild, checkpoint
from tests.support import needs

pytestmark = [pytest.mark.engines, needs("torch")]


def tensors():
    import torch

    base = torch.arange(40_000.0)
    return {
        "base": base,
        "view": base[10:20].view(2, 5).T,
        "as integers": base.view(torch.int32),
        "bfloat16": base.to(torch.bfloat16),
        "float8": torch.ones(3).to(torch.float8_e5m2),
        "parameter": torch.nn.Parameter(torch.ones(3)),
        "empty": torch.empty(0, 2),
        "conjugate": torch.tensor([1j]).conj(),
        "mask": base > 3,
    }


def facts(tensor):
    return type(tensor), tensor.dtype, tensor.stride(), tensor.requires_grad, tensor.tolist()


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("allow", [None, ["torch"]])
def test_tensors_come_back_and_still_share(path, pickle_backend, mmap, allow):
    checkpoint.save(tensors(), path)
    assert path.stat().st_size < 290_000
    copies = checkpoint.load(path, mmap=mmap, allow=allow)
    assert list(map(facts, copies.values())) == list(map(facts, tensors().values()))
    copies["base"][10] = 0
    assert copies["view"][0, 0] == copies["as integers"][10] == 0
    copies["parameter"].data.resize_(100)
    assert checkpoint.load(path)["base"][10] == 10


def test_a_model_and_its_optimizer_train_on(path):
    import torch

    def step(model, optimizer):
        optimizer.zero_grad()
        model(torch.ones(4, 200)).square().sum().backward()
        optimizer.step()
        return model[0].weight.tolist()

    model = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.Linear(200, 200))
    model[1].weight = model[0].weight
    optimizer = torch.optim.Adam(model.parameters())
    step(model, optimizer)
    checkpoint.save([model.state_dict(), optimizer.state_dict(), torch.get_rng_state()], path)
    weights = checkpoint.load(path, allow=["torch"])[0]
    assert weights["0.weight"].data_ptr() == weights["1.weight"].data_ptr()
    checkpoint.save((model, optimizer), path)
    assert step(*checkpoint.load(path)) == step(model, optimizer)


def test_the_preset_loads_ordinary_payloads_without_torchs_loader(tmp_path):
    import torch

    sent = tensors()
    copies = anypickle.loads(anypickle.dumps(sent), allow=["torch"])
    assert list(map(facts, copies.values())) == list(map(facts, sent.values()))

    class Smuggler:
        def __reduce__(self):
            return torch.storage._load_from_bytes, (f"cos\nmkdir\n(V{tmp_path}/mark\ntR.".encode(),)

    for allow in ["torch"], ["torch", torch.storage._load_from_bytes], []:
        with pytest.raises(anypickle.ForbiddenError):
            anypickle.loads(pickle.dumps(Smuggler()), allow=allow)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("zipped", [True, False])
def test_torchs_own_files(path, zipped):
    import torch

    torch.save({"w": torch.ones(5000)}, path, _use_new_zipfile_serialization=zipped)
    whole = path.read_bytes()
    with pytest.raises(anypickle.LoadError, match=r"torch\.save file"):
        checkpoint.try_load(path)
    assert len(checkpoint.try_load(path, loader=torch.load, map_location="cpu")["w"]) == 5000
    for size in 0, 3, 100, 10_000, len(whole) - 1:
        path.write_bytes(whole[:size])
        assert checkpoint.try_load(path, "default", loader=torch.load) == "default", size
    torch.save(torch.nn.Linear(1, 1), path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(pickle.UnpicklingError, match="weights_only"):
        checkpoint.try_load(path, loader=torch.load)


@needs("joblib", "safetensors")
def test_joblibs_and_safetensors_files(path):
    import joblib
    import numpy
    import safetensors.numpy

    for compress in 0, 3, "gzip", "bz2", "xz", "lzma":
        joblib.dump({"a": numpy.arange(5000)}, path, compress=compress)
        with pytest.raises(anypickle.LoadError, match="joblib file"):
            checkpoint.try_load(path)
        assert len(checkpoint.try_load(path, loader=joblib.load)["a"]) == 5000
        path.write_bytes(path.read_bytes()[:-100])
        assert checkpoint.try_load(path, "default", loader=joblib.load) == "default", compress
    # This name gives the header a length that reads as the start of a pickle.
    safetensors.numpy.save_file({"a" * 585: numpy.arange(5)}, path)
    assert path.read_bytes().startswith(b"\x80\x02")
    with pytest.raises(anypickle.LoadError, match="safetensors file"):
        checkpoint.try_load(path)
    path.write_bytes(path.read_bytes()[:-1])
    assert checkpoint.try_load(path, 0, loader=safetensors.numpy.load_file) == 0


@needs("omegaconf")
def test_torch_and_omegaconf_as_json():
    import torch
    from omegaconf import OmegaConf

    config = OmegaConf.create({"a": 1, "b": ["${a}"]})
    values = [torch.ones(2, requires_grad=True), torch.Size([1]), torch.float16, config]
    assert checkpoint.jsonable(values) == [[1, 1], [1], "torch.float16", {"a": 1, "b": [1]}]
    with pytest.raises(anypickle.DumpError, match=r"value\[0\].*nowhere"):
        checkpoint.jsonable([OmegaConf.create({"a": "${nowhere}"})])


def test_the_preset_sets_the_state_only_of_tensors():
    import torch

    class Changer:
        def __reduce__(self):
            arguments = _rebuild.first, type, (torch.Tensor,), {"marked": True}
            return torch._tensor._rebuild_from_type_v2, arguments

    with pytest.raises(anypickle.ForbiddenError, match="_rebuild_from_type_v2"):
        anypickle.loads(pickle.dumps(Changer()), allow=["torch", type])
    assert not hasattr(torch.Tensor, "marked")
    tensor = torch.ones(1)
    tensor.label = "a"
    assert anypickle.loads(pickle.dumps(tensor), allow=["torch"]).label == "a"
