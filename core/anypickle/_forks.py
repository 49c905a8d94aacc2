"""Keeping a fork from happening while another thread imports a module or holds a lock of ours.

The child would get that lock without the thread that is to release it, and wait for ever.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

# The other thread may in turn be waiting for the one that forks.
_LONGEST_WAIT = 10.0

_gate = threading.RLock()
_busy_threads: list[int] = []


@contextlib.contextmanager
def delaying_forks() -> Iterator[None]:
    """A block, or a decorated function, whose end a fork in another thread waits for."""
    thread = threading.get_ident()
    with contextlib.nullcontext() if thread in _busy_threads else _gate:
        _busy_threads.append(thread)
    try:
        yield
    finally:
        _busy_threads.remove(thread)


def _before_fork() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _LONGEST_WAIT
    while set(_busy_threads) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    _busy_threads[:] = [thread for thread in _busy_threads if thread == threading.get_ident()]
    _gate.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_gate.release, after_in_child=_in_child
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
