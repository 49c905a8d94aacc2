"""The single state hook: the one function that every `Serializable` object's state passes."""

import functools
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from types import MethodType
from typing import Any, TypeAlias

from .errors import StateHookError
from .scope import Scope

Hook: TypeAlias = Callable[[Any, Any], Any]
Reducer: TypeAlias = Callable[[Any, int], Any]

_blocks: ContextVar[tuple["HookScope", ...]] = ContextVar("anypickle.state_hook", default=())
_global_hook: Hook | None = None
_global_hook_lock = threading.Lock()


class HookScope(Scope[Hook]):
    """What `state_hook(...)` returns: a context manager and decorator."""

    stack = _blocks


def state_hook(fn: Hook) -> HookScope:
    """Call `fn(obj, state)` for each `Serializable` that is pickled or copied in a `with` block.

    What it returns replaces the state, unless that is `None`. Inner blocks run first.
    """
    return HookScope(_checked(fn))


def set_global_state_hook(fn: Hook | None) -> None:
    """Set the hook of all threads, which runs after those of `state_hook`. `None` clears it."""
    global _global_hook
    with _global_hook_lock:
        if fn is not None and _global_hook is not None:
            raise StateHookError(
                f"the global state hook is already set, to {_global_hook!r}. Clear it with "
                "set_global_state_hook(None), or use `with state_hook(...)`, which nests."
            )
        _global_hook = None if fn is None else _checked(fn)


def _checked(fn: Hook) -> Hook:
    if not callable(fn):
        raise TypeError(f"a state hook is a function of (obj, state), not {fn!r}")
    return fn


def route(reduce_ex: Reducer, obj: Any, protocol: int) -> Any:
    """Reduce `obj` as its class would, and show the state to the hooks."""
    reduced = reduce_ex(obj, protocol)
    blocks, last = _blocks.get(), _global_hook
    if (not blocks and last is None) or isinstance(reduced, str):
        return reduced
    state = _detached(obj, padded(reduced)[2])
    for hook in (*(block.value for block in reversed(blocks)), last):
        if hook is not None and (replacement := hook(obj, state)) is not None:
            state = replacement
    return (*reduced[:2], state, *reduced[3:])


def padded(reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """All six of: constructor, arguments, state, items, key-value pairs, state setter."""
    return reduced + (None,) * (6 - len(reduced))


def _detached(obj: Any, state: Any) -> Any:
    """The default state is the object's own `__dict__`, which a hook must be free to edit."""
    own: Any = getattr(obj, "__dict__", None)
    if type(own) is not dict:
        return state
    if type(state) is tuple:  # as with slots
        return tuple(own.copy() if part is own else part for part in state)
    return own.copy() if state is own else state


class Router:
    """The `__reduce_ex__` of a `Serializable` class, which passes its state to the hooks.

    `__getstate__` is no place for that: `@dataclass(frozen=True, slots=True)` replaces it, and it
    comes too late to rescue a local class.
    """

    def __init__(self, replaced: Reducer | None) -> None:
        self.replaced = replaced

    def __get__(self, obj: Any, cls: type | None = None) -> Any:
        return self if obj is None else MethodType(self, obj)

    def __call__(self, obj: Any, protocol: int, /) -> Any:
        raise NotImplementedError

    def beneath(self, cls: type) -> Reducer:
        """The `__reduce_ex__` that `cls` would have here without routers."""
        # The owner is looked up each time, as dataclasses and attrs copy routers to a new class.
        passed = False
        for base in cls.__mro__:
            method: Reducer | None = base.__dict__.get("__reduce_ex__")
            passed = passed or method is self
            if isinstance(method, Router):
                method = method.replaced
            if passed and method is not None:
                return method
        return object.__reduce_ex__


def is_routed(cls: type) -> bool:
    return isinstance(cls.__reduce_ex__, Router)


def state_reducer(cls: type, reduce_ex: Reducer | None = None) -> Reducer | None:
    """For a `Serializable` class, the `reducer(obj, protocol)` that a backend's pickler calls.

    It runs the state hooks. `__reduce_ex__` would also prepare for a pickler that needs help.
    With `reduce_ex`, the hooks get the state from that, and not from the class's own method.
    """
    router = cls.__reduce_ex__
    if not isinstance(router, Router):
        return None
    return functools.partial(route, reduce_ex or router.beneath(cls))


def set_state(obj: Any, state: Any) -> None:
    """What pickle's BUILD opcode does."""
    if (setstate := getattr(obj, "__setstate__", None)) is not None:
        setstate(state)
        return
    attributes, slots = state if isinstance(state, tuple) and len(state) == 2 else (state, None)
    for name, value in (attributes or {}).items():
        obj.__dict__[sys.intern(name) if type(name) is str else name] = value
    for name, value in (slots or {}).items():
        setattr(obj, name, value)
