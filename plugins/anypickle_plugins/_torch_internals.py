"""The private names of torch's that `auto` uses. Importing this module does not import torch."""

import sys
from typing import Any


def untyped(storage: Any) -> Any:
    """The public `untyped()` warns that typed storages are deprecated. Tensors still use them."""
    return getattr(storage, "_untyped_storage", storage)


def typed(storage: Any, dtype: Any) -> Any:
    """Without that warning."""
    cls = sys.modules["torch"].storage.TypedStorage
    return cls(wrap_storage=untyped(storage), dtype=dtype, _internal=True)


def identity_of(storage: Any) -> int:
    """The same for all tensors that share it. Empty storages have no address to tell them by."""
    return int(untyped(storage)._cdata)


def is_view(tensor: Any) -> bool:
    return tensor._base is not None
