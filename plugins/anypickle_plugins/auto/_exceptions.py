"""Exceptions. pickle calls `__init__` again with `args`, and forgets the cause and context."""

import inspect
from types import FunctionType, MemberDescriptorType
from typing import Any

from . import rebuild
from ._job import Job, Reducer, customizes
from ._slots import slot_values

# pickle takes a chain of any length, by dropping it. Ours must not reach the recursion limit.
_LONGEST_CHAIN = 50
# Read-only, or handled elsewhere. `obj` is whatever lacked an attribute.
_NOT_FIELDS = {"__suppress_context__", "exceptions", "message", "obj"}


def reducer_for(job: Job, kind: type) -> Reducer | None:
    if not issubclass(kind, BaseException):
        return None
    is_default = not isinstance(kind.__reduce__, FunctionType)
    return _reduce_exception if is_default else None


def _reduce_exception(job: Job, error: BaseException) -> Any:
    reduced: Any = error.__reduce__()
    constructor, arguments, *rest = reduced
    state: Any = rest[0] if rest else None
    extras = {name: value for name, value in slot_values(error).items() if job.can_write(value)}
    if base := _base_to_construct(type(error)):
        constructor = base.__new__
        is_group = isinstance(error, BaseExceptionGroup)
        arguments = (type(error), *((error.message, error.exceptions) if is_group else ()))  # type: ignore[attr-defined]
        extras |= {"args": error.args, **_builtin_fields(job, error, base)}
    if not job.is_trial:  # each link gets a trial of its own
        extras |= _links(job, error)
    if not extras:
        return NotImplemented
    if customizes(type(error), "__setstate__", "__setattr__"):
        return constructor, arguments, (state, extras), None, None, rebuild.fill_exception
    # BaseException.__setstate__ uses setattr, so this loads with the standard library alone.
    return constructor, arguments, {**(state or {}), **extras}


def _base_to_construct(kind: type) -> Any:
    """The built-in base to make the instance with, if the class's own constructor may not fit."""
    if not any(isinstance(getattr(kind, name), FunctionType) for name in ("__init__", "__new__")):
        return None
    for base in kind.__mro__:
        new = vars(base).get("__new__")
        if new is not None and not isinstance(new, staticmethod):
            break
    if base.__module__ != "builtins":
        return None
    builtins = (b for b in kind.__mro__ if b.__module__ == "builtins")
    return max(builtins, key=lambda b: b.__basicsize__)


def _builtin_fields(job: Job, error: BaseException, base: type) -> dict[str, Any]:
    """What the built-in `__init__` stored, such as `errno`."""
    fields = {
        name: member.__get__(error)
        for cls in base.__mro__
        for name, member in vars(cls).items()
        if type(member) is MemberDescriptorType and name not in _NOT_FIELDS
    }
    if isinstance(error, BlockingIOError) and hasattr(error, "characters_written"):
        fields["characters_written"] = error.characters_written
    return {
        name: value for name, value in fields.items() if value is not None and job.can_write(value)
    }


def _links(job: Job, error: BaseException) -> dict[str, Any]:
    depths = job.notes.setdefault(BaseException, {})
    depth = depths.get(id(error), 0)
    links: dict[str, Any] = {}
    notes = []
    for role in "cause", "context":
        linked = getattr(error, f"__{role}__")
        if linked is None:
            continue
        if depth >= _LONGEST_CHAIN:
            problem = f"is more than {_LONGEST_CHAIN} links away"
        elif not (job.can_write(linked) and _would_load(linked)):
            problem = "could not be serialized"
        else:
            links[f"__{role}__"] = linked
            depths.setdefault(id(linked), depth + 1)
            continue
        if role == "cause" or linked is not error.__cause__:
            notes.append(f"Its {role}, {_describe(linked)}, {problem} and was dropped.")
    if links or error.__suppress_context__:
        links["__suppress_context__"] = error.__suppress_context__  # last: a cause sets it
    if notes:
        earlier = getattr(error, "__notes__", [])
        links["__notes__"] = [
            *(earlier if isinstance(earlier, list | tuple) else [earlier]),
            *notes,
        ]
    return links


def _would_load(error: BaseException) -> bool:
    """A subclass often inherits a `__reduce__` that does not fit its own `__init__`."""
    if not isinstance(type(error).__reduce__, FunctionType):
        return True
    reduced = error.__reduce__()
    if isinstance(reduced, str) or reduced[0] is not type(error):
        return True
    try:
        inspect.signature(error.__init__).bind(*reduced[1])  # type: ignore[misc]
    except TypeError:
        return False
    return True


def _describe(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {str(error)[:200]}"
    except Exception:
        return type(error).__name__
