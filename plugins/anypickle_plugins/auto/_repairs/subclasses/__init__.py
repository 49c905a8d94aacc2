"""Instances of classes that inherit their way of being pickled from a type of the standard library.

That way calls the subclass with the base's arguments, sends the contents through the subclass's
methods a second time, and often forgets the attributes. Here the base's own code makes and fills
the instance. A class whose `__new__` needs arguments that it would not get is made likewise.
"""

import collections
import enum
import functools
import inspect
import itertools
from types import FunctionType
from typing import Any

from anypickle import toolkit

from ..._dump_state import DumpState, Reducer
from ..._introspection import accepts, is_standard, overrides
from .containers import reduce_container
from .facts import CONTAINERS, Subclass
from .values import reduce_value

_WAYS = ("__reduce_ex__", "__reduce__", "__getnewargs__", "__getnewargs_ex__")
_KNOWN_REDUCERS = (object, collections.Counter, collections.defaultdict, *CONTAINERS)


def reducer_for(dump: DumpState, kind: Any) -> Reducer | None:
    if kind.__bases__ == (object,) and kind.__new__ is object.__new__:
        return None  # the usual case, quickly
    is_the_standards = is_standard(kind.__module__) and kind is not collections.Counter
    if is_the_standards or issubclass(kind, enum.Enum) or _says_how_it_is_made(kind):
        return None
    base: Any = next((base for base in kind.__mro__ if _has_a_way(base)), object)
    if base is object and not _needs_arguments(kind.__new__):
        return None
    subclass = Subclass(kind, base)
    reducing = next(each for each in base.__mro__ if "__reduce__" in vars(each))
    if issubclass(base, CONTAINERS) and reducing in _KNOWN_REDUCERS:
        # An `__init__` may have made the container its own `__dict__`.
        is_right = reducing is object and not (
            subclass.runs_own_code or overrides(kind, base, "__init__")
        )
        return None if is_right else functools.partial(reduce_container, subclass)
    is_right = not (subclass.runs_own_code or subclass.has_bases_state)
    return None if is_right else functools.partial(reduce_value, subclass)


def _says_how_it_is_made(kind: type) -> bool:
    for base in kind.__mro__:
        methods = (vars(base)[name] for name in _WAYS if name in vars(base))
        # The `__reduce_ex__` of a Serializable only stands in front of the one that it replaced.
        if any(getattr(each, "replaced", True) for each in methods) and not is_standard(
            base.__module__
        ):
            # A named tuple's `__getnewargs__` suits only the `__new__` that was made with it.
            return "_fields" not in vars(base) or not overrides(kind, base, "__new__", "__iter__")
    return False


def _has_a_way(base: type) -> bool:
    if not is_standard(base.__module__):
        return False
    return issubclass(base, CONTAINERS) or overrides(base, object, *_WAYS, "__getstate__")


def _needs_arguments(new: Any) -> bool:
    """Whether it requires one, reads an optional one, or looks into its `*args`."""
    if type(new) is not FunctionType or not accepts(new, None):
        return type(new) is FunctionType
    code, steps = new.__code__, toolkit.instructions(new.__code__)
    count = code.co_argcount + code.co_kwonlyargcount
    named = set(code.co_varnames[1:count])
    rest = code.co_varnames[count : count + bool(code.co_flags & inspect.CO_VARARGS)]
    for (operation, argument), (following, _) in itertools.pairwise(steps):
        names = (
            set(argument if type(argument) is tuple else [argument])
            if "LOAD_FAST" in operation
            else set()
        )
        if names & named or (
            names & set(rest) and following.startswith(("LOAD_CONST", "LOAD_SMALL", "UNPACK"))
        ):
            return True
    return False
