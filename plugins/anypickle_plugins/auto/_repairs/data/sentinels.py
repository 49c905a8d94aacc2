"""Objects that are right only as the receiver's own: sentinels, and a library's bound methods.

A sentinel, such as `dataclasses.MISSING`, has nothing but its identity. Anything else that pickle
can copy is copied, though a module may hold it.
"""

import builtins
import pkgutil
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from anypickle.introspection import SCALARS, attributes, exports_of, overrides, own_slots, place_of

from ... import rebuild
from ..._class_facts import is_plain_python
from ..._dump_state import DumpState, Reducer
from ..._private_apis import SENTINEL_TYPES
from ..._tracking import identities

#: A module's name, and the path to an attribute of the module or of one of its classes.
Place: TypeAlias = tuple[str, str]


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if kind is getattr(builtins, "sentinel", None):
        return _reduce_named_sentinel
    return _reduce_sentinel if _is_sentinel_type(kind) else None


def _is_sentinel_type(kind: Any) -> bool:
    if f"{kind.__module__}.{kind.__qualname__}" in SENTINEL_TYPES:
        return True
    if kind.__dictoffset__ or not is_plain_python(kind) or any(map(own_slots, kind.__mro__)):
        return False
    return not overrides(kind, object, "__eq__", "__reduce_ex__", "__getstate__")


def _reduce_sentinel(dump: DumpState, obj: Any) -> Any:
    kind, label = type(obj), attributes(obj)
    if not SCALARS.issuperset(map(type, label.values())):
        return NotImplemented
    # One that has a key was in no library, and need not be searched for again.
    place = (None if identities.has_key(obj) else library_place(dump, obj)) or main_place(dump, obj)
    if place is None or dump.sends_module(place[0]) or not dump.goes_by_name(kind):
        return as_one_object(dump, obj, rebuild.new_marker, kind, label) or NotImplemented
    return rebuild.sentinel, (*place, kind, label)


def _reduce_named_sentinel(dump: DumpState, obj: Any) -> Any:
    """From Python 3.15. pickle writes its name, also if that is only in a notebook."""
    if dump.goes_by_name(obj, obj.__name__):
        return NotImplemented
    dump.owned.add(id(obj))
    return as_one_object(dump, obj, rebuild.new_sentinel, obj.__name__, obj.__module__, repr(obj))


def goes_by_reference(dump: DumpState, obj: Any) -> bool:
    """Return whether `obj` is a sentinel or a method for which the receiver's own stands in."""
    if type(obj) is MethodType or type(obj) is BuiltinFunctionType:
        return reduce_exported_method(dump, obj) is not NotImplemented
    return _is_sentinel_type(type(obj)) and _reduce_sentinel(dump, obj) is not NotImplemented


def reduce_exported_method(dump: DumpState, method: Any) -> Any:
    """Refer to a method that a library exports. A copy would take along the object behind it."""
    if leave_if_unbound(method) is NotImplemented:
        return NotImplemented
    place = place_of(method)
    return NotImplemented if place is None or dump.sends_module(place[0]) else reference_to(place)


def leave_if_unbound(method: Any) -> Any:
    owner = method.__self__
    return NotImplemented if owner is None or issubclass(type(owner), (type, ModuleType)) else None


def reference_to(place: Place) -> tuple[Any, ...]:
    return pkgutil.resolve_name, (":".join(place),)


def library_place(dump: DumpState, obj: Any) -> Place | None:
    """Return where a module that the receiver imports has `obj`, even if only since lately."""
    if place_of(obj) is None:
        dump.once.call("search the modules", None, lambda _: place_of(obj, afresh=True))
    place = place_of(obj)
    return None if place is None or dump.sends_module(place[0]) else place


def main_place(dump: DumpState, obj: Any) -> Place | None:
    # Not kept between dumps, since a script goes on defining names.
    if "main" not in dump.notes:
        dump.notes["main"] = {id(each): ("__main__", path) for path, each in exports_of("__main__")}
    place: Place | None = dump.notes["main"].get(id(obj))
    return place


def as_one_object(dump: DumpState, obj: Any, *call: Any) -> tuple[Any, ...] | None:
    """Have the receiver make `obj` once for all payloads, if a definition by value owns it."""
    place = main_place(dump, obj) if dump.main_goes_by_value else None
    if place is None and id(obj) not in dump.owned and not identities.has_key(obj):
        return None
    return rebuild.one_object, (identities.key_of(obj), place and (*place, id(obj)), *call)
