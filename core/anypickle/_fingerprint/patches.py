"""The user's own code that has been put into a library."""

import functools
import sys
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..introspection import is_compiled, own_dict
from .libraries import release_of

_WRAPPED = {classmethod: "__func__", staticmethod: "__func__", MethodType: "__func__"}
_WRAPPED |= {property: "fget", functools.partial: "func"}


def is_users(value: Any, depth: int = 4) -> bool:
    """Whether it is the user's function or class, an instance of one, or a wrapper round one."""
    kind = type(value)
    if kind is FunctionType and release_of(value.__globals__) is None:
        return True
    cls = value if issubclass(kind, type) else kind
    if cls.__module__ in sys.modules and not release_of(cls.__module__):
        return True
    if cls is value or not depth or not (callable(value) or hasattr(kind, "__get__")):
        return False
    held = [getattr(value, _WRAPPED[kind])] if kind in _WRAPPED else own_dict(value).values()
    return any(callable(each) and is_users(each, depth - 1) for each in list(held))


def in_module(module: Any, path: str, names: Iterable[str]) -> dict[str, Any]:
    """Along a chain of attributes."""
    for name in names:
        module, path = own_dict(module).get(name), f"{path}.{name}"
        if is_users(module):
            return {path: module}
    return {}


def in_class(cls: type, names: frozenset[str] | None = None) -> dict[str, Any]:
    members = (vars(base) for base in cls.__mro__[::-1] if not is_compiled(base))
    return {
        name: value
        for each in members
        for name in (list(each) if names is None else sorted(each.keys() & names))
        if is_users(value := each[name])
    }


def in_classes_of(module: ModuleType, path: str, names: frozenset[str]) -> dict[str, Any]:
    """A library's functions may return instances of any class that it exports."""
    return {
        f"{path}.{title}.{name}": value
        for title, cls in _exported(module, len(own_dict(module)))
        for name, value in in_class(cls, names).items()
    }


@functools.lru_cache(maxsize=256)
def _exported(module: ModuleType, size: int) -> list[tuple[str, type]]:
    classes = [(k, v) for k, v in list(own_dict(module).items()) if issubclass(type(v), type)]
    return sorted((name, cls) for name, cls in classes if not is_compiled(cls))
