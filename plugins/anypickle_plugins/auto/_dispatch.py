"""Which repair, if any, the objects of a type need."""

import copyreg
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit
from anypickle.introspection import customizes, is_from_data_library, is_standard, pickling_methods
from anypickle.toolkit import is_routed

from ._dump_state import DumpState, Reducer, with_shortcut
from ._repairs import subclasses
from ._repairs.code import (
    classes,
    descriptors,
    enums,
    exports,
    functions,
    generated,
    methods,
    modules,
    typing,
)
from ._repairs.data import (
    arrays,
    environment,
    exceptions,
    hashed_cycles,
    instances,
    lazy_imports,
    resources,
    sentinels,
    standard_types,
    views,
    weak,
)

# These know what to do about a type that has a `__reduce__` or `__getstate__`.
_FIRST_FAMILIES: tuple[Any, ...] = (enums, arrays, typing, exceptions)
# These are asked only about types that do not say themselves how they are pickled.
_FAMILIES: tuple[Any, ...] = (methods, modules, descriptors, generated, views, weak)
_FAMILIES += (environment, lazy_imports, resources, standard_types, sentinels)


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    # pickle consults copyreg for neither of these two.
    if kind is FunctionType:
        return functions.reduce_function
    if kind is type:
        return classes.reduce_class
    if kind is CodeType:
        return functions.reduce_code
    if kind in copyreg.dispatch_table:
        is_pythons = is_standard(getattr(copyreg.dispatch_table[kind], "__module__", None))
        return arrays.reducer_for_ufunc(kind) or (None if is_pythons else _reduce_as_registered)
    if kind is CellType:
        return functions.reduce_cell
    if issubclass(kind, type):
        return classes.reduce_class
    if kind.__name__ == "cython_function_or_method":  # compiled, so only ever a name
        return None
    return exports.around(kind, _for_instances(dump, kind))


def _for_instances(dump: DumpState, kind: type) -> Reducer | None:
    if reducer := _first_among(_FIRST_FAMILIES, dump, kind):
        return reducer
    # Those of numpy and its like change nothing, so it does no harm if a dry run repeats them.
    if not all(is_from_data_library(method.owner) for method in pickling_methods(kind)):
        usual: Reducer | None = _as_its_class_says
    else:
        usual = _through(routed) if (routed := toolkit.state_reducer(kind)) else None
    if customizes(kind, "__reduce_ex__", "__reduce__"):
        return hashed_cycles.around(kind, usual) if toolkit.state_reducer(kind) else usual
    has_own_state = is_routed(kind) or customizes(kind, "__getstate__")
    if not has_own_state and (reducer := _first_among(_FAMILIES, dump, kind)):
        return reducer
    usual = subclasses.reducer_for(dump, kind) or instances.reducer_for(dump, kind) or usual
    return hashed_cycles.around(kind, usual)


def _first_among(families: tuple[Any, ...], dump: DumpState, kind: type) -> Reducer | None:
    return next(filter(None, (family.reducer_for(dump, kind) for family in families)), None)


def _through(routed: Callable[[Any, int], Any]) -> Reducer:
    return with_shortcut(lambda obj: routed(obj, 5), lambda dump, obj: routed(obj, dump.protocol))


def _as_its_class_says(dump: DumpState, obj: Any) -> Any:
    return exports.without_local_names(dump, obj, dump.as_pickle_would(obj))


def _reduce_as_registered(dump: DumpState, obj: Any) -> Any:
    reduced = dump.once.reduction("copyreg", obj, copyreg.dispatch_table[type(obj)])
    return exports.without_local_names(dump, obj, reduced)
