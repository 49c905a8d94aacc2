"""Keeping a fork from happening while another thread imports a module or holds a lock of ours.

The child would get that lock without the thread that is to release it, and wait for ever.
"""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])

# The other thread may in turn be waiting for the one that forks.
_LONGEST_WAIT = 10.0

_gate = threading.RLock()
#: By a key for each block that delays forks, its thread.
_busy: dict[int, int] = {}


def delaying_forks() -> "_Delay":
    """Return a block, or a decorator, whose end a fork in another thread waits for."""
    return _Delay()


class _Delay:
    def __enter__(self) -> None:
        _mark(id(self))

    def __exit__(self, *exc_info: object) -> None:
        _busy.pop(id(self), None)

    __del__ = __exit__  # which Ctrl-C may have kept from running

    def __call__(self, function: Function) -> Function:
        @functools.wraps(function)
        def delaying(*args: Any, **kwargs: Any) -> Any:
            key = id(kwargs)  # which is this call's alone
            try:
                _mark(key)
                return function(*args, **kwargs)
            finally:
                _busy.pop(key, None)

        return cast(Function, delaying)


def _mark(key: int) -> None:
    thread = threading.get_ident()
    with contextlib.nullcontext() if thread in list(_busy.values()) else _gate:
        _busy[key] = thread


def _wait_for_others() -> None:
    deadline = time.monotonic() + _LONGEST_WAIT
    while set(_busy.values()) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _forget_others() -> None:
    for key in [key for key, thread in _busy.items() if thread != threading.get_ident()]:
        del _busy[key]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_others, after_in_child=_forget_others)
    # Of the `before` handlers the last runs first. No Ctrl-C can land in these, which are compiled.
    os.register_at_fork(
        before=_gate.acquire, after_in_parent=_gate.release, after_in_child=_gate.release
    )


class cached_property(Generic[Value]):
    """That of functools, without the lock that it has in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, obj: Any, cls: type | None = None) -> Value:
        if obj is None:
            return self  # type: ignore[return-value]
        value = vars(obj)[self._compute.__name__] = self._compute(obj)
        return value
