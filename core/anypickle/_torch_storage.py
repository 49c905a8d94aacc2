"""Under `allow=`, what torch's `_load_from_bytes` does with an unrestricted `torch.load`."""

import io
import pickle
import sys
from typing import Any

from ._allow import Restriction, find_allowed, refusal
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
    """torch's legacy format is five pickles, a count, and then the elements."""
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
