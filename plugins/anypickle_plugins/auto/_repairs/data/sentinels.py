"""Markers such as `dataclasses.MISSING`, which are compared by identity, so a copy is wrong."""

import functools
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from anypickle import toolkit

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import fields_of, is_plain_python

_MARKER_CLASS = re.compile(
    r"sentinel|^_*(marker|missing|unset|undefined|not_?(set|given))_?(type|class)?$", re.IGNORECASE
)
_MAIN_NAMES = ("__main__", "__mp_main__")

#: Module name and attribute path, by the id of the marker.
_Places = dict[int, tuple[str, str]]


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if not _could_be_marker(dump, kind):
        return None
    return _reduce_marker if _is_marker_class(kind) or _in_own_module(dump, kind) else None


def _reduce_marker(dump: DumpState, obj: Any) -> Any:
    place = locate(dump, obj)
    return (
        NotImplemented if place is None else (rebuild.sentinel, (*place, type(obj), fields_of(obj)))
    )


def locate(dump: DumpState, obj: Any) -> tuple[str, str] | None:
    """Where a module keeps `obj`, if it is a marker."""
    kind = type(obj)
    if not _could_be_marker(dump, kind):
        return None
    label = fields_of(obj)
    if not all(type(value) is str for value in label.values()):
        return None
    place = _in_own_module(dump, kind).get(id(obj))
    if place is None and _is_marker_class(kind):
        place = _in_any_module(len(sys.modules)).get(id(obj)) or _in_main(dump).get(id(obj))
    if place is None or rebuild.look_up(*place) is not obj or _travels(dump, place[0]):
        return None
    name = place[1].rpartition(".")[2]
    is_constant = name.isupper() or name.startswith("_")
    if place[0] in _MAIN_NAMES and not is_constant:
        return None
    if _is_marker_class(kind):
        return place
    if not label:
        does_nothing = all(name.startswith("_") or getattr(kind, name) is obj for name in dir(kind))
        return place if does_nothing and (is_constant or kind.__name__.startswith("_")) else None
    # An ordinary object may hold only text too. A marker's text is its name.
    bare = name.strip("_").lower()
    return place if any(text.strip("_<>").lower() == bare for text in label.values()) else None


def _is_marker_class(kind: type) -> bool:
    return kind is object or _MARKER_CLASS.search(kind.__name__) is not None


def _could_be_marker(dump: DumpState, kind: Any) -> bool:
    return (
        kind.__eq__ is object.__eq__
        and kind.__hash__ is object.__hash__
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__getstate__ is object.__getstate__
        and is_plain_python(kind)
        and dump.goes_by_name(kind)
    )


def _travels(dump: DumpState, module_name: str) -> bool:
    if module_name in _MAIN_NAMES:
        return dump.main_goes_by_value
    return toolkit.is_marked(sys.modules[module_name])


def _in_own_module(dump: DumpState, kind: type) -> _Places:
    key = "sentinels", kind
    if key not in dump.notes:
        module = kind.__module__
        owners = ("", vars(sys.modules[module])), (f"{kind.__qualname__}.", vars(kind))
        dump.notes[key] = {
            id(value): (module, prefix + name)
            for prefix, members in owners
            if kind in map(type, list(members.values()))
            for name, value in reversed(list(members.items()))
            if type(value) is kind
        }
    places: _Places = dump.notes[key]
    return places


def _in_main(dump: DumpState) -> _Places:
    """Not cached between dumps, since a script goes on defining names."""
    if "main's sentinels" not in dump.notes:
        dump.notes["main's sentinels"] = dict(_markers_in("__main__"))
    places: _Places = dump.notes["main's sentinels"]
    return places


@functools.lru_cache(maxsize=1)
def _in_any_module(module_count: int) -> _Places:
    """A bare `object()` does not say where it is from. This is redone after new imports."""
    places: _Places = {}
    # A module is listed when its import ends, so the one that made a marker comes first.
    for module_name in list(sys.modules):
        if module_name not in _MAIN_NAMES:
            for key, place in _markers_in(module_name):
                places.setdefault(key, place)
    return places


def _markers_in(module_name: str) -> Iterator[tuple[int, tuple[str, str]]]:
    module = sys.modules.get(module_name)
    if not issubclass(type(module), ModuleType):
        return
    # Not vars(): that would set off a lazily loaded module.
    members = list(object.__getattribute__(module, "__dict__").items())
    for name, value in members[:]:
        if issubclass(type(value), type) and vars(value).get("__module__") == module_name:
            members += ((f"{name}.{inner}", member) for inner, member in list(vars(value).items()))
    verdicts: dict[int, bool] = {}
    for name, value in members:
        kind = type(value)
        if id(kind) not in verdicts:
            verdicts[id(kind)] = _is_marker_class(kind)
        if verdicts[id(kind)]:
            yield id(value), (module_name, name)
