"""The attributes that the standard library's classes give an instance, which differ by version."""

import functools
import inspect
import warnings
from collections.abc import Callable, Collection
from types import FunctionType
from typing import Any

from anypickle import toolkit

from .._introspection import is_standard, signature_of

_EMPTY = {"BUILD_LIST": list, "BUILD_MAP": dict}


def initialized_in(cls: type) -> dict[str, Callable[[], Any] | None]:
    """What the `__init__` of its standard bases assign, each with its default if that is plain."""
    found: dict[str, Callable[[], Any] | None] = {}
    for base in reversed(cls.__mro__):
        initializer = vars(base).get("__init__")
        if type(initializer) is FunctionType and is_standard(base.__module__):
            found |= _assigned_by(initializer)
    return found


def add_new_attributes(obj: Any, known: Collection[str]) -> None:
    """`known` are those that the sender's Python assigns."""
    own, unknown = vars(obj), []
    for name, default in initialized_in(type(obj)).items():
        if name in known or name in own or hasattr(type(obj), name):
            continue
        if default is None:
            unknown.append(name)
        else:
            own[name] = default()
    if unknown:
        warnings.warn(
            f"a {type(obj).__qualname__} from another Python lacks what this one gives it: "
            f"{', '.join(unknown)}. Its methods may fail, so make a new one from its contents.",
            RuntimeWarning,
            stacklevel=2,
        )


@functools.lru_cache(maxsize=256)
def _assigned_by(initializer: FunctionType) -> dict[str, Callable[[], Any] | None]:
    parameters = signature_of(initializer).parameters
    steps: list[tuple[str, Any]] = []
    for operation, argument in toolkit.instructions(initializer.__code__):
        if operation.startswith("LOAD_FAST"):  # from Python 3.13, of up to two variables
            steps += (
                ("LOAD", each) for each in (argument if type(argument) is tuple else [argument])
            )
        else:
            steps.append((operation, argument))
    instance = "LOAD", next(iter(parameters), None)
    found: dict[str, Callable[[], Any] | None] = {}
    for (source, value), target, (operation, name) in zip(
        steps, steps[1:], steps[2:], strict=False
    ):
        if operation != "STORE_ATTR" or target != instance or name in found:
            continue
        if source == "LOAD" and value in parameters:
            source, value = "LOAD_CONST", parameters[value].default
        if source in ("LOAD_CONST", "LOAD_SMALL_INT") and value is not inspect.Parameter.empty:
            found[name] = functools.partial(lambda constant: constant, value)
        else:
            found[name] = _EMPTY.get(source) if value == 0 else None
    return found
