"""Telling whether an object has changed since a fork, also one that cannot be pickled."""

import contextlib
import copyreg
import io
import pickle
import threading
import time
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from xxhash import xxh3_128

from ..._private_apis.pools import multiprocessing_types
from ...toolkit import is_from_main
from .._arrays import is_shared_array, is_torchs, memory_of_tensor

_LOCKS = type(threading.Lock()), type(threading.RLock())


class Snapshot(NamedTuple):
    digest: bytes
    #: False if some part, such as a connection, could change and leave the digest as it is.
    is_complete: bool
    #: The functions and classes of `__main__` that it holds, or holds instances of.
    definitions: list[Any]


def snapshot_of(value: Any, deadline: float = float("inf")) -> Snapshot | None:
    """None if it has not been read by the deadline, or cannot be."""
    pickler = _Pickler(sink := _Sink(deadline), 5)
    pickler.definitions = []
    try:
        pickler.dump(value)
    except Exception:
        return None
    return Snapshot(sink.hasher.digest(), pickler.is_complete, pickler.definitions)


def is_live(value: Any) -> bool:
    """Whether a fork's copy is as good as the original, whatever happens to that."""
    kind = type(value)
    if str(kind.__module__).startswith("multiprocessing.") or issubclass(kind, _LOCKS):
        return True
    if issubclass(kind, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # it is in memory, or closed
            return bool(value.fileno() >= 0)
    is_hashable = bool(type(kind).__hash__)
    if kind.__module__ in ("builtins", "functools") or is_torchs(value) or not is_hashable:
        return False
    return kind in multiprocessing_types() or is_shared_array(value)


class _Sink:
    def __init__(self, deadline: float) -> None:
        self.hasher, self._deadline = xxh3_128(), deadline

    def write(self, chunk: Any) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self.hasher.update(pickle.PickleBuffer(chunk).raw())


class _Pickler(pickle.Pickler):
    is_complete = True
    definitions: list[Any]

    def reducer_override(self, obj: Any) -> Any:
        if obj is slice:
            return NotImplemented
        kind = type(obj)
        if issubclass(kind, type | FunctionType):
            self.definitions += [obj] if is_from_main(obj) else []
        elif not issubclass(kind, ModuleType) and not is_live(obj):
            try:
                if (memory := memory_of_tensor(obj)) is not None:
                    return slice, memory
                reducer = copyreg.dispatch_table.get(kind)
                reduced = reducer(obj) if reducer else obj.__reduce_ex__(5)
                if not isinstance(reduced, str):
                    return reduced
            except Exception:
                self.is_complete = False
        return slice, (id(obj),)
