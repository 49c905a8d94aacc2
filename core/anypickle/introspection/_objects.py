"""What an object holds, and what its class says about pickling it."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NamedTuple

from .._private_apis.interpreter import registered_with_abc
from ._origin import is_standard

#: The types whose instances are immutable and hold no other object.
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
COLLECTIONS = frozenset({list, tuple, set, frozenset})
#: The types of code, which has a name, as opposed to data.
DEFINITIONS = (type, FunctionType, ModuleType)

_IMMUTABLE_TYPE = 1 << 8
_COMPILED_METHODS = {WrapperDescriptorType, MethodDescriptorType}
PICKLING_METHODS = (
    *("__reduce_ex__", "__reduce__", "__getstate__"),
    *("__getnewargs__", "__getnewargs_ex__"),
)


class Interceptor:
    """A method that anypickle has put in a class, in front of the class's own."""

    #: The method that the class itself had under that name, if any.
    replaced: Any = None


class Method(NamedTuple):
    """A method, with the class that defines it."""

    owner: type
    name: str
    function: Any


def own_dict(obj: Any) -> dict[Any, Any]:
    """Return an object's live `__dict__`, or an empty dict. No `__getattr__` is asked."""
    base: Any = threading.local if issubclass(type(obj), threading.local) else object
    try:
        members = base.__getattribute__(obj, "__dict__")
    except Exception:
        return {}
    return members if type(members) is dict else {}


def own_slots(cls: type) -> dict[str, Any]:
    """Return the descriptors of the slots that a class's own `__slots__` declares, by name."""
    members = vars(cls).items() if "__slots__" in vars(cls) else ()
    slots = ((name, each) for name, each in members if type(each) is MemberDescriptorType)
    return {name: slot for name, slot in slots if slot.__objclass__ is cls}


def slot_values(obj: Any, owners: Iterable[type] | None = None) -> dict[str, Any]:
    """Return the values in an object's slots, or only in the slots that `owners` declare."""
    values = {}
    for base in reversed([*(type(obj).__mro__[:-1] if owners is None else owners)]):
        for name, member in own_slots(base).items():
            try:
                values[name] = member.__get__(obj)
            except AttributeError:  # empty
                continue
    return values


def attributes(obj: Any) -> dict[str, Any]:
    """Return a new dict of an instance's attributes, from its `__dict__` and its slots."""
    return own_dict(obj) | slot_values(obj)


def class_attribute(cls: type, name: str) -> Any:
    """Return what a class or its nearest base has under a name, unbound, or else None."""
    for base in cls.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return None


def overrides(cls: type, base: type, *names: str) -> bool:
    """Return whether a class has something else than `base` has under one of these names."""
    return any(class_attribute(cls, name) is not class_attribute(base, name) for name in names)


def pickling_methods(cls: type, names: Iterable[str] = PICKLING_METHODS) -> list[Method]:
    """Return the methods, such as `__getstate__`, that say how a class's instances are pickled.

    The nearest come first. The methods of the standard library's classes are left out.
    """
    found = []
    for base in cls.__mro__[:-1]:
        members = base.__dict__
        for name in filter(members.__contains__, names):
            method = members[name]
            method = method.replaced if isinstance(method, Interceptor) else method
            if method is not None and not is_standard(base.__module__):
                found.append(Method(base, name, method))
    return found


def customizes(cls: type, *names: str) -> bool:
    """Return whether a class outside the standard library gives `cls` one of these methods."""
    return bool(pickling_methods(cls, names))


def is_compiled(cls: type) -> bool:
    """Return whether a class itself is written in C, or in another compiled language."""
    if cls.__flags__ & _IMMUTABLE_TYPE:
        return True
    members = vars(cls)
    if type(new := members.get("__new__")) is BuiltinFunctionType and new.__self__ is cls:
        return True
    methods = (each for each in members.values() if type(each) in _COMPILED_METHODS)
    return any(method.__objclass__ is cls for method in methods)


def compiled_bases(cls: type) -> list[type]:
    """Return the compiled classes that can give an instance more than attributes, nearest first."""
    generic = sys.modules["typing"].Generic
    return [base for base in cls.__mro__[:-1] if base is not generic and is_compiled(base)]


def has_only_attributes(cls: type) -> bool:
    """Return whether attributes are all that a class's instances can hold."""
    if compiled_bases(cls) or cls.__itemsize__:
        return False
    # A compiled class that does not say so has room for more than slots, a dict and a weak list.
    room = sum(len(own_slots(base)) for base in cls.__mro__) + 2
    return cls.__basicsize__ <= object.__basicsize__ + 8 * room


def virtual_subclasses(cls: type) -> list[type]:
    """Return the classes that were passed to the `register` method of an abstract class."""
    return [subclass for each in registered_with_abc(cls) if (subclass := each()) is not None]


def reachable(roots: Iterable[Any], parts_of: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    """Yield each object under `roots` once, depth first and in order, without recursion."""
    seen: dict[int, Any] = {}  # holding the objects keeps their ids from being reused
    pending = list(roots)[::-1]
    while pending:
        obj = pending.pop()
        if id(obj) not in seen:
            seen[id(obj)] = obj
            yield obj
            pending += reversed(list(parts_of(obj)))
