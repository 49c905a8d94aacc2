"""What the kernel knows of numpy and torch. Neither is imported until it is asked for."""

import importlib
import sys
from typing import Any


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        message = "this part of anypickle needs torch. Install it with: pip install torch"
        raise ModuleNotFoundError(message, name="torch") from error


def is_object_array(obj: Any) -> bool:
    return type(obj) is getattr(sys.modules.get("numpy"), "ndarray", None) and obj.dtype == object


def array_cells(array: Any) -> list[tuple[str, Any]]:
    """Each element, with the step to it."""
    indexes = sys.modules["numpy"].ndindex(array.shape)
    return [(f"{list(index)}", array.item(index)) for index in indexes]


def is_numpys_own_dtype(obj: Any) -> bool:
    return type(obj).__module__ == "numpy.dtypes" and bool(obj.isbuiltin)
