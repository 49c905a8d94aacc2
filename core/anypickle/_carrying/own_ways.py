"""Objects whose class says in Python how they are pickled. That code may have side effects.

A `__getstate__` can drain a buffer, so it must not run merely to see what it would give.
"""

import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._base.parts import reachable

_WAYS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def own_ways(kind: type) -> list[FunctionType]:
    """Not the standard library's, which change nothing, or an array's, whose cells are unseen."""
    if hasattr(kind, "__array_interface__"):
        return []
    methods = (getattr(kind, name, None) for name in _WAYS)
    return [each for each in methods if type(each) is FunctionType and not _is_standard(each)]


def _is_standard(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] in sys.stdlib_module_names


def what_ways_may_add(kind: type) -> list[Any] | None:
    """What they may put in a state besides the object's parts. None if they define code."""
    ways = own_ways(kind)
    homes = {id(way.__globals__) for way in ways}

    def is_helper(value: Any) -> bool:
        return type(value) is FunctionType and id(value.__globals__) in homes

    def mentioned_by(function: Any) -> list[Any]:
        names = function.__code__.co_names if is_helper(function) else ()
        members = (
            vars(base).get(name) for base in kind.__mro__ for name in names if name[:2] != "__"
        )
        return [*members, *(function.__globals__.get(name) for name in names)]

    found = list(reachable(ways, mentioned_by))
    constants = (each for value in found if is_helper(value) for each in value.__code__.co_consts)
    if any(type(each) is CodeType and each.co_name not in _COMPREHENSIONS for each in constants):
        return None
    return [
        value
        for value in found
        if not issubclass(type(value), ModuleType | type)
        and (value.__name__ == "<lambda>" if is_helper(value) else not hasattr(value, "__get__"))
    ]
