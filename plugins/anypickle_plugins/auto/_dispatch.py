"""Which repair, if any, the objects of a type need."""

import copyreg
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit

from ._dump_state import DumpState, Reducer
from ._introspection import customizes, is_serializable
from ._repairs import subclasses
from ._repairs.code import classes, descriptors, enums, functions, methods, modules, typing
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

_Family = Callable[[DumpState, type], Reducer | None]

# These know what to do about a type that has a `__reduce__` or `__getstate__`.
_FIRST_FAMILIES: tuple[_Family, ...] = tuple(
    family.reducer_for for family in (enums, arrays, typing, exceptions)
)
# These are asked only about types that do not say themselves how they are pickled.
_FAMILIES: tuple[_Family, ...] = tuple(
    family.reducer_for
    for family in (methods, modules, descriptors, views, weak, resources, standard_types)
)


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    # pickle consults copyreg for neither of these two.
    if kind is FunctionType:
        return functions.reduce_function
    if kind is type:
        return classes.reduce_class
    if kind is CodeType:
        dump.wrote_bytecode = True
    if kind in copyreg.dispatch_table:
        return arrays.reducer_for_ufunc(kind)
    if kind is CodeType:
        return functions.reduce_code
    if kind is CellType:
        return functions.reduce_cell
    if issubclass(kind, type):
        return classes.reduce_class
    for reducer_of in _FIRST_FAMILIES:
        if reducer := reducer_of(dump, kind):
            return reducer
    routed = toolkit.state_reducer(kind)
    usual = None if routed is None else _through(routed)
    if customizes(kind, "__reduce_ex__", "__reduce__"):
        return hashed_cycles.around(kind, usual) if routed else None
    if not is_serializable(kind) and not customizes(kind, "__getstate__"):
        for reducer_of in _FAMILIES:
            if reducer := reducer_of(dump, kind):
                return reducer
    usual = subclasses.reducer_for(dump, kind) or instances.reducer_for(dump, kind) or usual
    return markers.around(dump, kind, hashed_cycles.around(kind, usual))


def _through(routed: Callable[[Any, int], Any]) -> Reducer:
    return lambda dump, obj: routed(obj, dump.protocol)
