"""What workers know of numpy's arrays and torch's tensors. It imports neither."""

import sys
from typing import Any

from .._private_apis import torch as torch_api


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


def is_large_or_shared(value: Any, large: int) -> bool:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return bool(value.numel() * value.element_size() >= large)
    if not (numpy and isinstance(value, numpy.ndarray)):
        return sys.getsizeof(value, 0) >= large
    owner = value
    while isinstance(owner, numpy.ndarray) and owner.base is not None:
        owner = owner.base
    is_shared = not isinstance(owner, numpy.ndarray | bytes | bytearray)
    return is_shared or bool(value.nbytes >= large)
