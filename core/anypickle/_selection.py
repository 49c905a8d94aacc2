"""Which backend is in force."""

import os
from contextvars import ContextVar
from typing import Any, TypeAlias

from ._backend import Backend, Chain, links_of
from ._errors import BackendError
from ._registry import check_backend_name, configure, plain_instances
from ._scope import Scope

Choice: TypeAlias = str | Backend

VARIABLE = "ANYPICKLE_BACKEND"
_ENCODED_VARIABLE = getattr(os.environ, "encodekey", str)(VARIABLE)

_blocks: ContextVar[tuple["BackendScope", ...]] = ContextVar("anypickle.backend", default=())
_default: Backend | None = None


class BackendScope(Scope[Backend]):
    stack = _blocks


class Attempt(BackendScope):
    """The scope of one backend's try at writing an object."""


def backend(*choices: Choice, **options: Any) -> BackendScope:
    """Put a backend in force for a `with` block or a decorated function.

    Several choices form a chain, tried in order. The block is private to its thread or task.
    """
    return BackendScope(_resolve(choices, options))


def get_backend(name: Choice, /, **options: Any) -> Backend:
    """The backend of this name, configured with these options."""
    return _resolve((name,), options)


def set_default_backend(choice: Choice | None) -> Backend | None:
    """Choose for all threads, or with `None` stop choosing. Returns the previous choice."""
    global _default
    previous, _default = _default, None if choice is None else get_backend(choice)
    return previous


def current_backend() -> Backend:
    """The innermost `with backend(...)`, the default, ANYPICKLE_BACKEND, or else `auto`."""
    if blocks := _blocks.get():
        return blocks[-1].value
    if _default is not None:
        return _default
    try:
        # os.environ.get raises and catches a KeyError, which is a third of a small dump's time.
        maybe_set = _ENCODED_VARIABLE in os.environ._data  # type: ignore[attr-defined]
    except AttributeError:
        maybe_set = True
    if maybe_set:
        return _from_environment()
    return plain_instances.get("auto") or configure("auto", {})


def why_in_force() -> str:
    if _blocks.get():
        return "a `with backend(...)` block"
    if _default is not None:
        return "set_default_backend"
    return f"{VARIABLE}={os.environ[VARIABLE]!r}" if _names_in_environment() else "the default"


def backend_is_writing() -> bool:
    """Whether a call of `__reduce_ex__` comes from the backend in force."""
    blocks = _blocks.get()
    if not blocks or type(blocks[-1]) is not Attempt:
        return False
    return not blocks[-1].value._intercepts_serializables


def _names_in_environment() -> tuple[str, ...]:
    return tuple(filter(None, "".join(os.environ.get(VARIABLE, "").lower().split()).split(",")))


def _from_environment() -> Backend:
    try:
        return _resolve(_names_in_environment() or ("auto",), {})
    except BackendError as error:
        raise type(error)(f"{VARIABLE}={os.environ.get(VARIABLE)!r}: {error}") from error.__cause__


def _resolve(choices: tuple[Choice, ...], options: dict[str, Any]) -> Backend:
    parts: list[Choice] = []
    for choice in choices:
        if isinstance(choice, str):
            parts += (name.strip() for name in choice.split(","))
        elif isinstance(choice, Backend):
            parts += links_of(choice)
        else:
            raise TypeError(f"a backend is chosen by a name or a Backend instance, not {choice!r}")
    if not parts:
        raise TypeError("backend() needs at least one name or Backend")
    if options and len(parts) > 1:
        raise BackendError(
            f"a chain takes no options itself, but got {', '.join(options)}. Configure the link: "
            'backend("pickle", get_backend("dill", recurse=False))'
        )
    links = [_configured(part, options) for part in parts]
    return links[0] if len(links) == 1 else Chain(links)


def _configured(choice: Choice, options: dict[str, Any]) -> Backend:
    if isinstance(choice, str):
        return configure(choice, options)
    if options:
        raise BackendError(
            f"{choice!r} is already configured and cannot take {', '.join(options)}. "
            "Pass the options with its name."
        )
    check_backend_name(choice)
    return choice
