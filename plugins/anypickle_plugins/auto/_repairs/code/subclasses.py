"""The subclasses that code may list with `__subclasses__`, and that nothing else refers to."""

from types import FunctionType
from typing import Any

from anypickle.introspection import is_compiled, mentions, reachable, variables_of
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState

#: The attribute of such a function in which the receiver keeps them alive.
KEPT = "_anypickle_subclasses"


def lists_subclasses(function: FunctionType) -> bool:
    mentioned = mentions(function.__code__)
    return "__subclasses__" in mentioned.attributes or "__subclasses__" in mentioned.constants


def subclasses_for(dump: DumpState, function: FunctionType) -> list[Any]:
    """Return what loads as the subclasses of each class that such a function may be handed."""
    kept = dump.notes.setdefault(KEPT, [])
    held = (each.value for each in variables_of(function))
    bases = [each for each in held if issubclass(type(each), type) and each not in (object, type)]
    # Those that came earlier have not brought theirs.
    bases += dump.notes.pop(subclasses_along, ())
    return [kept, *(_adding(dump, kept, base) for base in bases)]


def subclasses_along(dump: DumpState, cls: type) -> list[Any]:
    """Return the steps that bring the subclasses of a class by value, if any code lists such."""
    if KEPT in dump.notes:
        return [_adding(dump, dump.notes[KEPT], cls)]
    dump.notes.setdefault(subclasses_along, []).append(cls)
    return []


def _adding(dump: DumpState, kept: list[Any], base: type) -> Call:
    # Below a library's class there are also those that libraries have made in their functions.
    is_sent = dump.sends_code_of if dump.goes_by_name(base) else dump.travels
    below = list(reachable([base], type.__subclasses__))[1:]
    return Call(rebuild.keep, kept, [cls for cls in below if is_sent(cls) and not is_compiled(cls)])
