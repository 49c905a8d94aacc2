"""What workers know of numpy's arrays and torch's tensors. It imports neither."""

import pickle
import sys
from typing import Any

from .._private_apis import torch as torch_api
from .._private_apis.pools import multiprocessing_types


def may_have_tensors() -> bool:
    return "torch" in sys.modules


def is_array_type(kind: type) -> bool:
    return kind is getattr(sys.modules.get("numpy"), "ndarray", None)


def is_dense_from(array: Any, size: int) -> bool:
    return bool(array.nbytes >= size and not array.dtype.hasobject)


def is_torchs(obj: Any) -> bool:
    return type(obj).__module__.startswith("torch")


def is_in_a_graph(tensor: Any) -> bool:
    return getattr(tensor, "grad_fn", None) is not None


def is_in_shared_memory(tensor: Any) -> bool:
    try:
        return bool(torch_api.untyped(tensor).is_shared())
    except RuntimeError:  # a sparse one has no storage
        return False


def is_moved_whole(obj: Any) -> bool:
    """torch's reducer for other processes drops a lazy conjugation or sign, and attributes."""
    return not hasattr(obj, "is_conj") or not (obj.is_conj() or obj.is_neg() or vars(obj))


def is_large(value: Any, size: int) -> bool:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return bool(value.numel() * value.element_size() >= size)
    is_array = numpy and isinstance(value, numpy.ndarray)
    return bool((value.nbytes if is_array else sys.getsizeof(value, 0)) >= size)


def is_shared_buffer(value: Any) -> bool:
    """Whether it is an array, view or mapping in which a fork sees what is written later."""
    numpy = sys.modules.get("numpy")
    if type(value) is memoryview:
        return is_shared_buffer(value.obj)
    if not (numpy and isinstance(value, numpy.ndarray)):
        is_of_ctypes = type(type(value)).__module__ == "_ctypes"
        is_mapping = type(value).__module__ == "mmap"
        return is_mapping or (is_of_ctypes and type(value) in multiprocessing_types())
    owner = value
    while isinstance(owner, numpy.ndarray) and owner.base is not None:
        owner = owner.base
    if isinstance(owner, numpy.ndarray | bytes | bytearray):
        return False
    if sys.platform != "linux":  # which alone tells
        return True
    with open("/proc/self/maps", "rb") as mappings:
        shared = [line.split()[0].split(b"-") for line in mappings if line.split()[1][3:] == b"s"]
    return any(int(start, 16) <= value.ctypes.data < int(end, 16) for start, end in shared)


def memory_of_tensor(tensor: Any) -> tuple[Any, ...] | None:
    """What tells a change in a dense one in main memory, without the copy that pickling makes."""
    if type(tensor) is not getattr(sys.modules.get("torch"), "Tensor", None):
        return None
    if str(tensor.layout) != "torch.strided" or not tensor.is_cpu or tensor.is_nested:
        return None
    import ctypes  # as torch has

    storage = tensor.untyped_storage()
    size = 0 if storage.is_shared() else storage.nbytes()
    data = pickle.PickleBuffer((ctypes.c_ubyte * size).from_address(storage.data_ptr()))
    view = tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.requires_grad
    return data, view, vars(tensor)
