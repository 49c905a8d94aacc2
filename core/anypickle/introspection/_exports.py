"""Which module has an object as an attribute. Most objects do not say where they are from."""

import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from ._naming import attribute_at
from ._objects import COLLECTIONS, DEFINITIONS, SCALARS
from ._origin import MAIN_NAMES, namespace_of

#: A module's name, and the path to an attribute of the module or of one of its classes.
Place: TypeAlias = tuple[str, str]

_NEVER_SOUGHT = SCALARS | COLLECTIONS | {dict}
# A REPL keeps its last result in `builtins`.
_NO_LIBRARIES = (*MAIN_NAMES, "builtins")

_places: dict[int, Place] = {}
#: By name, a hash of the objects that each module had when it was last searched.
_searched: dict[str, int] = {}
_module_count = 0


def place_of(obj: Any, *, afresh: bool = False) -> Place | None:
    """Return the importable module that holds an instance or a bound method, and the path to it.

    A place that is returned is right. Only after an import, or with `afresh`, are the modules
    searched again for an object that was not there before.
    """
    if (place := _known_place(obj)) is None and (afresh or len(sys.modules) != _module_count):
        _search()
        return _known_place(obj)
    return place


def _known_place(obj: Any) -> Place | None:
    place = _places.get(id(obj))
    return place if place is not None and attribute_at(*place) is obj else None


def _search() -> None:
    global _module_count
    # A module takes its place when its import ends, so the one that made an object comes first.
    modules = list(sys.modules.items())
    for name, module in modules:
        members = namespace_of(module)
        signature = hash(tuple(map(id, list(members.values()))))
        is_library = members.get("__spec__") and name not in _NO_LIBRARIES
        if is_library and _searched.get(name) != signature:
            new = ((path, each) for path, each in exports_of(name) if not _known_place(each))
            _places.update({id(each): (name, path) for path, each in new})
        _searched[name] = signature
    _module_count = len(modules)


def exports_of(module_name: str) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each instance and bound method in a module and its classes."""
    for name, value in reversed(list(namespace_of(sys.modules.get(module_name)).items())):
        if _is_sought(value):
            yield name, value
        elif issubclass(type(value), type) and vars(value).get("__module__") == module_name:
            members = reversed(list(vars(value).items()))
            yield from ((f"{name}.{inner}", each) for inner, each in members if _is_sought(each))


def _is_sought(value: Any) -> bool:
    kind = type(value)
    if kind is MethodType or kind is BuiltinFunctionType:
        return not issubclass(type(value.__self__), type | ModuleType)
    return not (issubclass(kind, DEFINITIONS) or "__get__" in vars(kind) or kind in _NEVER_SOUGHT)
