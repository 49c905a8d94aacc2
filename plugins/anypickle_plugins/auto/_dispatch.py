"""Which repair, if any, the objects of a type need."""

import copyreg
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit

from . import (
    _arrays,
    _classes,
    _descriptors,
    _enums,
    _exceptions,
    _functions,
    _hashed_cycles,
    _instances,
    _methods,
    _modules,
    _resources,
    _sentinels,
    _standard_types,
    _typing,
    _views,
    _weak,
)
from ._job import Job, Reducer, customizes

# Each is asked in turn, and only about types that do not say themselves how they are pickled.
_FAMILIES: tuple[Callable[[Job, type], Reducer | None], ...] = tuple(
    family.reducer_for
    for family in (
        _methods,
        _modules,
        _descriptors,
        _typing,
        _exceptions,
        _views,
        _weak,
        _resources,
        _standard_types,
        _instances,
        _sentinels,
        _hashed_cycles,
    )
)


def reducer_for(job: Job, kind: type) -> Reducer | None:
    # pickle consults copyreg for neither of these two.
    if kind is FunctionType:
        return _functions.reduce_function
    if kind is type:
        return _classes.reduce_class
    if kind is CodeType:
        job.wrote_bytecode = True
    if kind in copyreg.dispatch_table:
        return None
    if kind is CodeType:
        return _functions.reduce_code
    if kind is CellType:
        return _functions.reduce_cell
    if issubclass(kind, type):
        return _classes.reduce_class
    if reducer := _enums.reducer_for(job, kind) or _arrays.reducer_for(job, kind):
        return reducer
    if routed := toolkit.state_reducer(kind):
        return _hashed_cycles.reducer_for(job, kind) or _through(routed)
    if customizes(kind, "__reduce_ex__", "__reduce__"):
        return _typing.reducer_for(job, kind) or _exceptions.reducer_for(job, kind)
    if customizes(kind, "__getstate__"):
        return _exceptions.reducer_for(job, kind) or _hashed_cycles.reducer_for(job, kind)
    return next(filter(None, (family(job, kind) for family in _FAMILIES)), None)


def _through(routed: Callable[[Any, int], Any]) -> Reducer:
    return lambda job, obj: routed(obj, job.protocol)
