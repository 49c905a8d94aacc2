"""Sentinels and context variables that each process has one of, as it has of a class.

They take no weak references, so they are held here until nothing else holds them.
"""

import contextlib
import contextvars
import os
import sys
from collections.abc import Callable
from typing import Any

from anypickle.toolkit import delaying_forks

from .lock import lock

_objects: dict[str, Any] = {}
_keys: dict[int, str] = {}
_received: set[str] = set()
_next_sweep = 256
#: For each variable that a payload has set in this context, the way back.
_tokens: contextvars.ContextVar[dict[Any, Any]] = contextvars.ContextVar("anypickle.tokens")


def has_key(obj: Any) -> bool:
    return id(obj) in _keys


def key_of(obj: Any) -> str:
    with delaying_forks(), lock:
        if id(obj) not in _keys:
            _add(os.urandom(12).hex(), obj)
        return _keys[id(obj)]


def known_as(key: str, make: Callable[[], Any], inherited: Any = None) -> Any:
    """The object of this key. At first that is the one that a fork inherited, or else a new one."""
    with delaying_forks(), lock:
        if key not in _objects:
            obj = make() if inherited is None else inherited
            _add(key, obj)
            _received.add(key)
        return _objects[key]


def follow_value(variable: contextvars.ContextVar[Any], value: tuple[Any, ...]) -> None:
    """Give a received variable the sender's value, or take back an earlier payload's."""
    if _keys.get(id(variable)) not in _received:
        return
    tokens = dict(_tokens.get({}))
    if value:
        tokens.setdefault(variable, variable.set(value[0]))
    elif variable in tokens:
        with contextlib.suppress(ValueError, RuntimeError):  # this context is a copy of that one
            variable.reset(tokens.pop(variable))
    _tokens.set(tokens)


def _add(key: str, obj: Any) -> None:
    global _next_sweep
    if len(_objects) >= _next_sweep:
        for unused in [each for each in _objects if sys.getrefcount(_objects[each]) <= 2]:
            _keys.pop(id(_objects.pop(unused)), None)
            _received.discard(unused)
        _next_sweep = 2 * len(_objects) + 256
    _objects[key], _keys[id(obj)] = obj, key
