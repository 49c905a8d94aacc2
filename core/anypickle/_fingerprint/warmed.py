"""Telling a `cached_property` that has only been read from one that was assigned or is stale."""

import functools
import marshal
import operator
from types import FunctionType, SimpleNamespace
from typing import Any

from .._base.functions import globals_used, names_in
from .findings import findings

# A copy for each instance that shares one large object would take quadratic time.
_LARGE, _MOST_COPIES = 100, 16
_HARMLESS_BUILTINS = {
    *("abs", "all", "any", "bool", "dict", "divmod", "enumerate", "filter", "float", "frozenset"),
    *("int", "isinstance", "len", "list", "map", "max", "min", "pow", "range", "reversed"),
    *("round", "set", "sorted", "str", "sum", "tuple", "zip"),
}
_HARMLESS_MODULES = {"collections", "itertools", "math", "operator", "re", "statistics", "string"}


def is_only_warmed(getter: Any, fields: dict[str, Any], name: str) -> bool:
    """Whether the value is what the getter gives now. False wherever asking it could do harm."""
    if type(getter) is not FunctionType or getter.__closure__:
        return False
    code, used = getter.__code__, globals_used(getter)
    if names_in(code, "IMPORT_NAME", "STORE_GLOBAL", "DELETE_GLOBAL"):
        return False
    if not _HARMLESS_BUILTINS.issuperset(set(names_in(code, "GLOBAL", "LOAD_NAME")) - used.keys()):
        return False
    try:
        variables = {key: each if _is_harmless(each) else _copy(each) for key, each in used.items()}
        read = set(names_in(code, "ATTR", "METHOD")) & fields.keys() - {name}
        twin = SimpleNamespace(**{each: _copy(fields[each]) for each in read})
        return _is_same(FunctionType(code, variables)(twin), fields[name])
    except Exception:  # it needs more than plain data
        return False


def _is_harmless(value: Any) -> bool:
    home = (
        getattr(value, "__module__", None) if callable(value) else getattr(value, "__name__", None)
    )
    return home in _HARMLESS_MODULES


def _copy(value: Any) -> Any:
    if type(value) not in (str, bytes) and operator.length_hint(value) > _LARGE:
        copies = findings.get().copies
        copies[id(value)] = copies.get(id(value), 0) + 1
        if copies[id(value)] > _MOST_COPIES:
            raise ValueError
    if not _is_same(copy := marshal.loads(marshal.dumps(value)), value):
        raise ValueError  # such as an array, which comes back as bytes
    return copy


@functools.singledispatch
def _is_same(one: Any, other: Any) -> bool:
    return (
        type(one) is type(other)
        and one == other
        and (type(one) is not float or str(one) == str(other))
    )


@_is_same.register(list)
@_is_same.register(tuple)
@_is_same.register(dict)
def _(one: Any, other: Any) -> bool:
    if type(one) is not type(other) or len(one) != len(other):
        return False
    parts = ([*each, *each.values()] if isinstance(each, dict) else each for each in (one, other))
    return all(map(_is_same, *parts))
