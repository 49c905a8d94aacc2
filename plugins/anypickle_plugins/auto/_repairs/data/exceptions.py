"""Exceptions. pickle calls `__init__` again with `args`, and forgets the cause and context."""

from types import FunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import accepts, class_attribute, customizes, slot_values

# pickle takes a chain of any length, by dropping it. Ours must not reach the recursion limit.
_LONGEST_CHAIN = 50
_NOT_FIELDS = {"__suppress_context__", "exceptions", "message"}
_CONSTRUCTORS = ("__new__", "__init__")
_STORAGE = (type(None), MemberDescriptorType, GetSetDescriptorType)


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    is_ours = issubclass(kind, BaseException) and not customizes(kind, "__reduce_ex__")
    return _reduce_exception if is_ours else None


def _reduce_exception(dump: DumpState, error: Any) -> Any:
    kind, reduced = type(error), error.__reduce__()
    if isinstance(reduced, str) or reduced[0] is not kind or len(reduced) > 3:
        return reduced
    constructor, arguments = reduced[:2]
    state = reduced[2] if len(reduced) > 2 else None
    extras: dict[str, Any] = {}
    has_own_reduce = isinstance(kind.__reduce__, FunctionType)
    if not has_own_reduce:
        slots = slot_values(error)
        extras = {name: value for name, value in slots.items() if dump.can_write(value)}
        # Then the constructor makes something that cannot be had without it.
        must_construct = len(extras) < len(slots) or isinstance(kind.__new__, FunctionType)
    elif hasattr(error, "__notes__"):
        extras["__notes__"] = error.__notes__
    if has_own_reduce and (customizes(kind, "__reduce__") or _fits(error, arguments)):
        pass
    elif base := _builtin_base(kind):
        extras |= {"args": vars(BaseException)["args"].__get__(error), **_fields(dump, error, base)}
        if isinstance(error, BaseExceptionGroup):
            # A tuple, since a member that links to its group would find a list half filled.
            constructor, arguments = base.__new__, (kind, error.message, error.exceptions)
        elif has_own_reduce or not (must_construct and _fits(error, arguments)):
            constructor, arguments, state = base.__new__, (kind,), vars(error)
    if not dump.is_dry_run:  # each link gets a dry run of its own
        extras |= _links(dump, error)
    if not extras:
        return reduced
    if (
        customizes(kind, "__setstate__", "__setattr__")
        or type(state or {}) is not dict
        or any(type(class_attribute(kind, name)) not in _STORAGE for name in extras)
    ):
        return constructor, arguments, (state, extras), None, None, rebuild.fill_exception
    # BaseException.__setstate__ uses setattr, so this loads with the standard library alone.
    return constructor, arguments, {**(state or {}), **extras}


def _builtin_base(kind: type) -> Any:
    """The base to make the instance with, if calling the class may not give it back."""
    is_python = any(isinstance(getattr(kind, name), FunctionType) for name in _CONSTRUCTORS)
    if not is_python and not issubclass(kind, BaseExceptionGroup):
        return None
    compiled = (base for base in kind.__mro__ if type(vars(base).get("__new__")) is type(len))
    if next(compiled).__module__ != "builtins":
        return None
    builtins = (base for base in kind.__mro__ if base.__module__ == "builtins")
    return max(builtins, key=lambda base: base.__basicsize__)


def _fits(error: Any, arguments: tuple[Any, ...]) -> bool:
    return all(accepts(getattr(type(error), name), None, *arguments) for name in _CONSTRUCTORS)


def _fields(dump: DumpState, error: BaseException, base: type) -> dict[str, Any]:
    """What the built-in `__init__` stored, such as `errno`."""
    fields = {
        name: member.__get__(error)
        for cls in base.__mro__
        for name, member in vars(cls).items()
        if type(member) is MemberDescriptorType and name not in _NOT_FIELDS
    }
    if isinstance(error, BlockingIOError) and hasattr(error, "characters_written"):
        fields["characters_written"] = error.characters_written
    return {k: value for k, value in fields.items() if value is not None and dump.can_write(value)}


def _links(dump: DumpState, error: BaseException) -> dict[str, Any]:
    depths = dump.notes.setdefault(BaseException, {})
    depth = depths.get(id(error), 0)
    links: dict[str, Any] = {}
    notes = []
    for role in "cause", "context":
        linked = getattr(error, f"__{role}__")
        if linked is None:
            continue
        if depth >= _LONGEST_CHAIN:
            problem = f"is more than {_LONGEST_CHAIN} links away"
        elif not (dump.can_write(linked) and _would_load(linked)):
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
        earlier = earlier if isinstance(earlier, list | tuple) else [earlier]
        links["__notes__"] = [*earlier, *notes]
    return links


def _would_load(error: BaseException) -> bool:
    """A subclass often inherits a `__reduce__` that does not fit its own `__init__`."""
    if not customizes(type(error), "__reduce__"):
        return not isinstance(error, BaseExceptionGroup) or all(map(_would_load, error.exceptions))
    reduced: Any = error.__reduce__()
    return reduced[0] is not type(error) or _fits(error, reduced[1])


def _describe(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {str(error)[:200]}"
    except Exception:
        return type(error).__name__
