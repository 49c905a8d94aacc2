"""Which module has an object as an attribute. Most objects do not say where they are from."""

import functools
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from .._introspection import ATOMS, DEFINITIONS, MAIN_NAMES, attribute_at

#: A module's name, and the path to an attribute of the module or of one of its classes.
Place: TypeAlias = tuple[str, str]

_NEVER_SOUGHT = ATOMS | {list, tuple, dict, set, frozenset}
# A REPL keeps its last result in `builtins`.
_NO_LIBRARIES = (*MAIN_NAMES, "builtins")

_places: dict[int, Place] = {}
#: What tells that a module has changed since it was listed.
_listed: dict[str, tuple[int, int]] = {}
_module_count = 0


def place_of(obj: Any) -> Place | None:
    """Where an importable module keeps `obj`. Modules are listed again after each import."""
    if len(sys.modules) != _module_count:
        refresh()
    place = _places.get(id(obj))
    return place if place is not None and attribute_at(*place) is obj else None


def refresh() -> None:
    """List the modules that are new, were reloaded, or have other attributes than before."""
    global _module_count
    # A module takes its place when its import ends, so the one that made an object comes first.
    modules = list(sys.modules.items())
    for name, module in modules:
        members = _members(module)
        signature = len(members), id(members.get("__spec__"))
        if _listed.get(name) == signature:
            continue
        if members.get("__spec__") is not None and name not in _NO_LIBRARIES:
            for path, value in exports_of(name):
                known = _places.get(id(value))
                if known is None or attribute_at(*known) is not value:
                    _places[id(value)] = name, path
        _listed[name] = signature
    _module_count = len(modules)


def exports_of(module_name: str) -> Iterator[tuple[str, Any]]:
    """The instances and bound methods in a module and in its classes, with their paths."""
    for name, value in list(_members(sys.modules.get(module_name)).items()):
        if _is_sought(value):
            yield name, value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module_name:
            members = list(vars(value).items())
            yield from ((f"{name}.{inner}", each) for inner, each in members if _is_sought(each))


def modules_with(name: str, value: Any) -> list[str]:
    """The libraries that have this very object under this name, as after `from ... import`."""
    candidates = _modules_that_have(name, len(sys.modules))
    return [each for each in candidates if _members(sys.modules.get(each)).get(name) is value]


@functools.lru_cache(maxsize=1024)
def _modules_that_have(name: str, module_count: int) -> list[str]:
    modules = list(sys.modules.items())
    return [key for key, module in modules if name in _members(module) and key not in _NO_LIBRARIES]


def _is_sought(value: Any) -> bool:
    kind = type(value)
    if kind is MethodType or kind is BuiltinFunctionType:
        return not issubclass(type(value.__self__), type | ModuleType)
    return not (kind in _NEVER_SOUGHT or issubclass(kind, DEFINITIONS) or "__get__" in vars(kind))


def _members(module: object) -> dict[str, Any]:
    # Not vars(): that would set off a lazily loaded module.
    return (
        object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    )
