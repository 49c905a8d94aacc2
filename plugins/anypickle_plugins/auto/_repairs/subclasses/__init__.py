"""Instances of classes that inherit their way of being pickled from a type of the standard library.

That way calls the subclass with the base's arguments, sends the contents through the subclass's
methods a second time, and often forgets the attributes. Here the base's own code makes and fills
the instance. A class whose `__new__` needs arguments that it would not get is made likewise.
"""

import collections
import enum
import functools
from types import FunctionType
from typing import Any

from anypickle import toolkit as toolkit
from anypickle.introspection import is_standard, overrides, pickling_methods

from ..._dump_state import DumpState, Reducer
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
    if base is object and not _takes_arguments(kind.__new__):
        return None
    subclass = Subclass(kind, base)
    reducing = next(each for each in base.__mro__ if "__reduce__" in vars(each))
    if issubclass(base, CONTAINERS) and reducing in _KNOWN_REDUCERS:
        # An `__init__` may have made the container its own `__dict__`.
        runs_own_code = subclass.runs_own_code or overrides(kind, base, "__init__")
        is_right = reducing is object and not runs_own_code
        return None if is_right else functools.partial(reduce_container, subclass)
    is_right = not (subclass.runs_own_code or subclass.has_bases_state)
    return None if is_right else functools.partial(reduce_value, subclass)


def _says_how_it_is_made(kind: type) -> bool:
    owner = next((method.owner for method in pickling_methods(kind, _WAYS)), None)
    # A named tuple's `__getnewargs__` suits only the `__new__` that was made with it.
    is_named_tuple = owner and "_fields" in vars(owner)
    is_outdated = owner and is_named_tuple and overrides(kind, owner, "__new__", "__iter__")
    return owner is not None and not is_outdated


def _has_a_way(base: type) -> bool:
    if not is_standard(base.__module__):
        return False
    return issubclass(base, CONTAINERS) or overrides(base, object, *_WAYS, "__getstate__")


def _takes_arguments(new: Any) -> bool:
    """Return whether a `__new__` has named parameters, for which pickle would pass nothing."""
    if type(new) is not FunctionType:
        return False
    return new.__code__.co_argcount + new.__code__.co_kwonlyargcount > 1
