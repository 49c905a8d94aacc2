"""Type variables, new types and aliases, which pickle can only write by name."""

import functools
import sys
import typing
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer, cloudpickle

_VARIANCES = ("covariant", "contravariant", "infer_variance")


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if kind.__module__ not in ("typing", "typing_extensions", "annotationlib"):
        return None
    return _REDUCERS.get(kind.__name__)


def _reduce_variable(dump: DumpState, variable: Any) -> Any:
    if dump.goes_by_name(variable, variable.__name__):
        return NotImplemented
    options = {name: True for name in _VARIANCES if getattr(variable, f"__{name}__", False)}
    if (bound := getattr(variable, "__bound__", None)) not in (None, type(None)):
        options["bound"] = bound
    if sys.version_info >= (3, 13) and variable.has_default():
        options["default"] = variable.__default__
    elif sys.version_info < (3, 12):
        options.pop("infer_variance", None)  # typing_extensions keeps it in __dict__
    constraints = getattr(variable, "__constraints__", ())
    cls: Any = type(variable)
    make = functools.partial(cls, variable.__name__, *constraints, **options)
    return _tracked(variable, make)


def _reduce_new_type(dump: DumpState, new_type: Any) -> Any:
    if dump.goes_by_name(new_type):
        return NotImplemented
    cls: Any = type(new_type)
    make = functools.partial(cls, new_type.__name__, new_type.__supertype__)
    return _tracked(new_type, make)


def _tracked(construct: Any, make: Any) -> Any:
    """They are compared by identity, so each process has one, as it has of a class."""
    key = cloudpickle().tracking_id(construct)
    attributes = object.__getstate__(construct)  # Python 3.12 hides its __dict__
    return rebuild.tracked, (key, make), attributes, None, None, rebuild.fill_received


def _reduce_alias(dump: DumpState, alias: Any) -> Any:
    if dump.goes_by_name(alias, alias.__name__):
        return NotImplemented
    if alias.__type_params__ or type(alias).__module__ != "typing":
        parts = type(alias), alias.__name__, alias.__module__, alias.__value__
        return rebuild.generic_alias, (*parts, alias.__type_params__)
    # The value comes later, since it may mention the alias.
    box: list[Any] = []
    state = box, alias.__value__
    arguments = alias.__name__, alias.__module__, box
    return rebuild.lazy_alias, arguments, state, None, None, rebuild.fill_lazy_alias


def _reduce_forward_reference(dump: DumpState, reference: Any) -> Any:
    """It holds compiled code, or the scope that it came from, and needs neither."""
    options = {"module": reference.__forward_module__, "is_class": reference.__forward_is_class__}
    return functools.partial(typing.ForwardRef, **options), (reference.__forward_arg__,)


_REDUCERS: dict[str, Reducer] = {
    "TypeVar": _reduce_variable,
    "TypeVarTuple": _reduce_variable,
    "ParamSpec": _reduce_variable,
    "ParamSpecArgs": lambda dump, part: (getattr, (part.__origin__, "args")),
    "ParamSpecKwargs": lambda dump, part: (getattr, (part.__origin__, "kwargs")),
    "NewType": _reduce_new_type,
    "TypeAliasType": _reduce_alias,
    "ForwardRef": _reduce_forward_reference,
}
