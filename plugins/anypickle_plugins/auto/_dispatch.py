"""Which repair, if any, the objects of a type need."""

import copyreg
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit

from ._dump_state import DumpState, Reducer
from ._introspection import customizes
from ._repairs.code import classes, descriptors, enums, functions, methods, modules, typing
from ._repairs.data import (
    arrays,
    exceptions,
    hashed_cycles,
    instances,
    resources,
    sentinels,
    standard_types,
    views,
    weak,
)

# Each is asked in turn, and only about types that do not say themselves how they are pickled.
_FAMILIES: tuple[Callable[[DumpState, type], Reducer | None], ...] = tuple(
    family.reducer_for
    for family in (
        methods,
        modules,
        descriptors,
        typing,
        exceptions,
        views,
        weak,
        resources,
        standard_types,
        instances,
        sentinels,
        hashed_cycles,
    )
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
        return None
    if kind is CodeType:
        return functions.reduce_code
    if kind is CellType:
        return functions.reduce_cell
    if issubclass(kind, type):
        return classes.reduce_class
    if reducer := enums.reducer_for(dump, kind) or arrays.reducer_for(dump, kind):
        return reducer
    if routed := toolkit.state_reducer(kind):
        return hashed_cycles.reducer_for(dump, kind) or _through(routed)
    if customizes(kind, "__reduce_ex__", "__reduce__"):
        return typing.reducer_for(dump, kind) or exceptions.reducer_for(dump, kind)
    if customizes(kind, "__getstate__"):
        return exceptions.reducer_for(dump, kind) or hashed_cycles.reducer_for(dump, kind)
    return next(filter(None, (family(dump, kind) for family in _FAMILIES)), None)


def _through(routed: Callable[[Any, int], Any]) -> Reducer:
    return lambda dump, obj: routed(obj, dump.protocol)
