"""Which repair, if any, the objects of a type need."""

import copy
import copyreg
import functools
import itertools
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit

from ._dump_state import DumpState, Reducer, with_shortcut
from ._introspection import customizes, is_serializable, unrouted
from ._repairs import subclasses
from ._repairs.code import (
    classes,
    descriptors,
    enums,
    functions,
    generated,
    methods,
    modules,
    typing,
)
from ._repairs.data import (
    arrays,
    exceptions,
    hashed_cycles,
    instances,
    markers,
    resources,
    standard_types,
    views,
    weak,
)

_WAYS = ("__reduce_ex__", "__reduce__", "__getstate__")
_Family = Callable[[DumpState, type], Reducer | None]

# These know what to do about a type that has a `__reduce__` or `__getstate__`.
_FIRST_FAMILIES: tuple[_Family, ...] = tuple(
    family.reducer_for for family in (enums, arrays, typing, exceptions)
)
# These are asked only about types that do not say themselves how they are pickled.
_FAMILIES: tuple[_Family, ...] = tuple(
    family.reducer_for
    for family in (methods, modules, descriptors, generated, views, weak, resources, standard_types)
)


def reducer_for(dump: DumpState, kind: type, sees_markers: bool = True) -> Reducer | None:
    # pickle consults copyreg for neither of these two.
    if kind is FunctionType:
        return functions.reduce_function
    if kind is type:
        return classes.reduce_class
    if kind is CodeType:
        return functions.reduce_code
    if kind in copyreg.dispatch_table:
        return arrays.reducer_for_ufunc(kind)
    if kind is CellType:
        return functions.reduce_cell
    if issubclass(kind, type):
        return classes.reduce_class
    for reducer_of in _FIRST_FAMILIES:
        if reducer := reducer_of(dump, kind):
            return reducer
    has_own_code = dump.reductions is not None and customizes(kind, *_WAYS)
    once = functools.partial(_reduce_once, dump.reductions) if has_own_code else None
    routed = toolkit.state_reducer(kind, once)
    usual = _through(reduce_ex) if (reduce_ex := routed or once) else None
    if customizes(kind, "__reduce_ex__", "__reduce__"):
        return hashed_cycles.around(kind, usual) if routed else usual
    if not is_serializable(kind) and not customizes(kind, "__getstate__"):
        for reducer_of in _FAMILIES:
            if reducer := reducer_of(dump, kind):
                return reducer
    usual = subclasses.reducer_for(dump, kind) or instances.reducer_for(dump, kind) or usual
    usual = hashed_cycles.around(kind, usual)
    return markers.around(dump, kind, usual) if sees_markers else usual


def _through(routed: Callable[[Any, int], Any]) -> Reducer:
    return with_shortcut(lambda obj: routed(obj, 5), lambda dump, obj: routed(obj, dump.protocol))


def _reduce_once(reductions: Any, obj: Any, protocol: int) -> Any:
    """A `__getstate__` may drain a buffer, so what it gave a dry run is what must be written."""
    if id(obj) not in reductions:
        reduced = unrouted(type(obj))(obj, protocol)
        reductions[id(obj)] = obj, _with_items_as(lambda items: itertools.tee(items)[0], reduced)
    return _with_items_as(copy.copy, reductions[id(obj)][1])


def _with_items_as(convert: Callable[[Any], Any], reduced: Any) -> Any:
    if type(reduced) is not tuple:
        return reduced
    items = (None if each is None else convert(each) for each in reduced[3:5])
    return *reduced[:3], *items, *reduced[5:]
