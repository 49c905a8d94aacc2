"""For `allow=`, safe forms of two of torch's helpers."""

import io
import pickle
import sys
from typing import Any

from ._allow import Restriction, check_changeable, find_allowed, refusal
from ._guards import Guards
from ._restricted import RestrictedUnpickler


class _Describer(RestrictedUnpickler):
    """Reads a storage's class as a name, so that there is nothing to call."""

    def find_class(self, module: str, name: str) -> Any:
        if module not in ("torch", "torch.storage") or not name.endswith("Storage"):
            raise refusal(module, name)
        return name

    def persistent_load(self, pid: Any) -> Any:
        return pid


def load_storage(data: bytes) -> Any:
    """Without `torch.load`. Its legacy format is five pickles, a count, and then the elements."""
    file = io.BytesIO(data)
    _, _, _, record, _ = (_Describer(file, Restriction((), None), {}).load() for _ in range(5))
    _, class_name, _, device, count, view = record
    find_allowed("torch", "Tensor")
    torch, is_typed = sys.modules["torch"], class_name != "UntypedStorage"
    dtype = vars(torch)[class_name]._dtype if is_typed else torch.uint8
    elements = bytearray(data[file.tell() + 8 :])
    if view is not None or len(elements) != count * dtype.itemsize or sys.byteorder != "little":
        raise pickle.UnpicklingError("a tensor's storage does not fit its description")
    flat = torch.frombuffer(elements, dtype=torch.uint8) if elements else torch.empty(0)
    storage = flat.to(device, copy=True).untyped_storage()
    return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def rebuild_from_type(make: Any, cls: Any, arguments: Any, state: Any) -> Any:
    """torch's own sets the state of whatever `make` returns, even of a class."""
    tensor_class, tensor = find_allowed("torch", "Tensor"), make(*arguments)
    if not (isinstance(tensor, tensor_class) and issubclass(cls, tensor_class)):
        raise refusal("torch._tensor", "_rebuild_from_type_v2")
    check_changeable(tensor)
    tensor = tensor if type(tensor) is cls else tensor_class.as_subclass(tensor, cls)
    return sys.modules["torch._tensor"]._rebuild_from_type_v2(lambda: tensor, cls, (), state)


TORCH_GUARDS: Guards = {
    ("torch.storage", "_load_from_bytes"): load_storage,
    ("torch._tensor", "_rebuild_from_type_v2"): rebuild_from_type,
}
