"""Which module has an object as an attribute. Most objects do not say where they are from."""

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
        kind = type(value)
        if kind is MethodType or kind is BuiltinFunctionType:
            if not issubclass(type(value.__self__), ModuleType):
                yield name, value
        elif issubclass(kind, type):
            members = vars(value)
            for inner, member in list(
                members.items() if members.get("__module__") == module_name else ()
            ):
                if _is_instance(member):
                    yield f"{name}.{inner}", member
        elif _is_instance(value):
            yield name, value


def _is_instance(value: Any) -> bool:
    kind = type(value)
    return not (kind in _NEVER_SOUGHT or issubclass(kind, DEFINITIONS) or "__get__" in vars(kind))


def _members(module: object) -> dict[str, Any]:
    # Not vars(): that would set off a lazily loaded module.
    return (
        object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
    )
