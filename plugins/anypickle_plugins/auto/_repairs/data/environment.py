"""`os.environ`, which in code is the receiver's, and as data has no right copy."""

import os
import pkgutil
from types import MethodType
from typing import Any

import anypickle
from anypickle.toolkit import Call

from ..._dump_state import DumpState, Reducer

_ENVIRONMENT = type(os.environ)


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    return _refuse if kind is _ENVIRONMENT else None


def _refuse(dump: DumpState, environment: Any) -> Any:
    raise anypickle.DumpError(
        "os.environ belongs to this process, and often holds secrets\n"
        "Send a dict of the variables that you need, or use os.environ inside the function."
    )


def is_of_environment(value: Any) -> bool:
    return type(value.__self__ if type(value) is MethodType else value) is _ENVIRONMENT


def with_own_environment(variables: dict[Any, Any]) -> dict[Any, Any]:
    """Return a definition's variables or attributes, with the receiver's environment for ours."""

    def swapped(name: Any, value: Any) -> Any:
        if name == "__defaults__" and value:
            return tuple(swapped(None, each) for each in value)
        if name == "__kwdefaults__" and value:
            return with_own_environment(value)
        if not is_of_environment(value):
            return value
        if type(value) is MethodType:
            return Call(getattr, swapped(None, value.__self__), value.__name__)
        return Call(pkgutil.resolve_name, "os:environ" if value is os.environ else "os:environb")

    return {name: swapped(name, value) for name, value in variables.items()}
