"""These fail when a release of torch changes something private that we rely on."""

import inspect
import io
import pickle
import pkgutil

import pytest

from anypickle._private_apis import torch as api
from tests.support import needs

pytestmark = [pytest.mark.engines, needs("torch")]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_the_functions_that_its_pickles_name(torch):
    names = [(module, name) for module, *rest in map(str.split, api.REBUILDERS) for name in rest]
    for name in *names, api.SUBCLASS_REBUILDER:
        assert callable(pkgutil.resolve_name(":".join(name)))
    data = pickle.dumps(torch.ones(1))
    assert all(word.encode() in data for word in (*api.TENSOR_REBUILDER, *api.STORAGE_LOADER))


def test_typed_and_untyped_storages(torch):
    tensor = torch.ones(4)
    typed = api.typed(tensor.untyped_storage(), api.dtype_of(torch.FloatStorage))
    assert type(typed) is type(tensor.__reduce_ex__(2)[1][0])
    assert (typed.dtype, api.untyped(typed).data_ptr()) == (torch.float32, tensor.data_ptr())


def test_the_identity_of_a_storage(torch):
    tensors = (base := torch.ones(4)), base[1:], torch.ones(0), torch.ones(0)
    keys = [api.identity_of(tensor.untyped_storage()) for tensor in tensors]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3


def test_setting_a_tensors_state(torch):
    assert api.set_tensor_state(torch.ones(1), {"label": 1}).label == 1


def test_the_worker_loop_of_a_data_loader(torch):
    worker = torch.utils.data._utils.worker
    wanted = {*api.USER_PARAMETERS, api.INIT_PARAMETER, api.INDEX_QUEUE, api.DATA_QUEUE}
    assert wanted <= inspect.signature(worker._worker_loop).parameters.keys()
    assert worker.ExceptionWrapper is api.exception_wrapper()
    assert "ExceptionWrapper" in worker._worker_loop.__code__.co_names
    assert callable(api.exception_wrapper().reraise)
    assert api.is_loader_signal(worker._ResumeIteration())


def test_the_wording_of_damage(torch):
    torch.save(torch.ones(100), file := io.BytesIO(), _use_new_zipfile_serialization=False)
    for data in file.getvalue()[:-10], b"\xff" * 100:
        with pytest.raises((RuntimeError, pickle.UnpicklingError), match=api.SAYS_DAMAGED):
            torch.load(io.BytesIO(data))


def test_the_storages_that_auto_writes(torch):
    from anypickle_plugins import _torch_internals as internals

    tensor = torch.ones(4)
    typed = internals.typed(tensor.untyped_storage(), torch.uint8)
    assert internals.untyped(typed).data_ptr() == tensor.data_ptr()
    assert internals.identity_of(typed) == internals.identity_of(tensor[1:].untyped_storage())
