"""Importing a library that only some modules need."""

import importlib
from typing import Any


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        message = "this part of anypickle needs torch. Install it with: pip install torch"
        raise ModuleNotFoundError(message, name="torch") from error
