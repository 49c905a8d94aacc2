"""Members of an enum that travels by value. They are attributes of a class not yet complete."""

import enum
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    return _reduce_member if issubclass(kind, enum.Enum) and not dump.goes_by_name(kind) else None


def _reduce_member(dump: DumpState, member: Any) -> Any:
    # The enum's own __new__ and __init__ take arguments that it does not keep.
    data: Any
    bases = (base for base in type(member).__mro__ if not issubclass(base, enum.Enum))
    base: Any = next(filter(_has_new, bases))
    if base is object:
        data = ()
    elif hasattr(base, "__getnewargs__"):
        data = base.__getnewargs__(member)
    elif issubclass(base, list | dict | set | frozenset):
        data = (base(member),)
    else:
        data = base.__reduce__(member)[1]
    arguments = type(member), member._name_, member._value_, base, data
    return rebuild.enum_member, arguments, vars(member), None, None, rebuild.fill_enum_member


def _has_new(cls: type) -> bool:
    return "__new__" in vars(cls)
