"""`__slots__`, which can be any iterable, and so is read from the descriptors that it made."""

import copyreg
from types import MemberDescriptorType
from typing import Any

from . import rebuild
from ._job import Job, Reducer
from ._methods import mangled


def slots_to_declare(cls: type) -> tuple[str, ...] | None:
    """A `__slots__` that gives a new class the layout of `cls`."""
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


def reducer_for(job: Job, kind: type) -> Reducer | None:
    """pickle misses slots that an iterator declared, and sets the others with `setattr`."""
    slotted = [base for base in kind.__mro__ if "__slots__" in vars(base) and _own_slots(base)]
    if not slotted or not is_plain_python(kind) or hasattr(kind, "__setstate__"):
        return None
    has_hidden = any(hasattr(vars(base)["__slots__"], "__next__") for base in slotted)
    return _reduce_slotted if has_hidden or kind.__setattr__ is not object.__setattr__ else None  # type: ignore[comparison-overlap]


def is_plain_python(kind: Any) -> bool:
    """Whether `object.__new__` makes an instance, and its state is all there is to it."""
    return (
        kind.__reduce__ is object.__reduce__
        and not hasattr(kind, "__getnewargs__")
        and not hasattr(kind, "__getnewargs_ex__")
        and all(base is object or not base.__flags__ & (1 << 8) for base in kind.__mro__)
    )


def _reduce_slotted(job: Job, obj: Any) -> Any:
    fields = {**getattr(obj, "__dict__", {}), **slot_values(obj)}
    return copyreg.__newobj__, (type(obj),), fields, None, None, rebuild.set_fields  # type: ignore[attr-defined]
