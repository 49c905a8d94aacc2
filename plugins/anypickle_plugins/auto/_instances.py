"""Instances whose slots or attribute hooks defeat pickle's way of setting a state."""

import copyreg
from types import MemberDescriptorType
from typing import Any

from . import rebuild
from ._job import Job, Reducer, customizes
from ._methods import mangled


def slots_to_declare(cls: type) -> tuple[str, ...] | None:
    """A `__slots__` that gives a new class the layout of `cls`, whose own may be used up."""
    names = set(_own_slots(cls))
    if not names and "__slots__" not in vars(cls):
        return None
    declared = vars(cls).get("__slots__")
    if isinstance(declared, tuple | list | dict | set | frozenset):
        # A slot's descriptor may have been replaced by a wrapper.
        names.update(mangled(cls, name) for name in declared if name in vars(cls))
    names -= {"__dict__", "__weakref__"}
    if cls.__dictoffset__ and not any(base.__dictoffset__ for base in cls.__bases__):
        names.add("__dict__")
    if cls.__weakrefoffset__ and not any(base.__weakrefoffset__ for base in cls.__bases__):
        names.add("__weakref__")
    return tuple(sorted(names))


def _own_slots(cls: type) -> list[str]:
    return [
        name
        for name, member in vars(cls).items()
        if type(member) is MemberDescriptorType and member.__objclass__ is cls
    ]


def slot_values(obj: Any) -> dict[str, Any]:
    """The filled slots of the classes written in Python."""
    values: dict[str, Any] = {}
    for base in reversed(type(obj).__mro__):
        for name in _own_slots(base) if "__slots__" in vars(base) else ():
            try:
                values[name] = vars(base)[name].__get__(obj)
            except AttributeError:
                continue  # empty
    return values


def own_dict(obj: Any) -> dict[str, Any]:
    """Not `vars`, which a proxy's `__getattr__` would answer with its target's."""
    try:
        return dict(object.__getattribute__(obj, "__dict__"))
    except AttributeError:
        return {}


def fields_of(obj: Any) -> dict[str, Any]:
    return own_dict(obj) | slot_values(obj)


def reducer_for(job: Job, kind: Any) -> Reducer | None:
    if kind.__reduce__ is not object.__reduce__ or hasattr(kind, "__setstate__"):
        return None
    if kind.__getstate__ is not object.__getstate__:
        return None
    has_slots = any("__slots__" in vars(base) and _own_slots(base) for base in kind.__mro__)
    if has_slots and (_hides_slots(kind) or customizes(kind, "__setattr__")):
        return _reduce_instance
    return _reduce_instance if _trips_over_blanks(kind) else None


def _hides_slots(kind: type) -> bool:
    return any(hasattr(vars(base).get("__slots__"), "__next__") for base in kind.__mro__)


def _trips_over_blanks(kind: type) -> bool:
    """pickle asks a blank instance for `__setstate__`, which sends a wrapper round in circles."""
    if not customizes(kind, "__getattr__") or not is_plain_python(kind):
        return False
    if hasattr(kind, "__del__"):
        return True  # it would run on the blank made below
    try:
        return hasattr(object.__new__(kind), "__setstate__")
    except Exception:
        return True


def is_plain_python(kind: Any) -> bool:
    """Whether `object.__new__` makes an instance, and its state is all there is to it."""
    return (
        kind.__reduce__ is object.__reduce__
        and not hasattr(kind, "__getnewargs__")
        and not hasattr(kind, "__getnewargs_ex__")
        and all(base is object or not base.__flags__ & (1 << 8) for base in kind.__mro__)
    )


def _reduce_instance(job: Job, obj: Any) -> Any:
    if is_plain_python(type(obj)):
        reduced = vars(copyreg)["__newobj__"], (type(obj),), None, None, None
    else:
        reduced = obj.__reduce_ex__(max(job.protocol, 2))
    state = own_dict(obj), slot_values(obj)
    return *reduced[:2], state, *reduced[3:5], rebuild.fill_instance
