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

from ..._base.parts import live_parts, own_dict
from ..._private_apis.pools import multiprocessing_types
from ...toolkit import is_from_main
from .._arrays import is_shared_buffer, is_torchs, memory_of_tensor
from .reach import main_variables

_LOCKS = type(threading.Lock()), type(threading.RLock())


class Snapshot(NamedTuple):
    digest: bytes
    #: False if some part, such as a connection, could change and leave the digest as it is.
    is_complete: bool
    #: Then a copy would be cut off from what other processes write and read.
    has_shared_memory: bool
    #: The functions and classes of `__main__` that it holds, or holds instances of.
    definitions: list[Any]


def snapshot_of(value: Any, deadline: float = float("inf")) -> Snapshot | None:
    """None if it has not been read by the deadline, or cannot be."""
    pickler = _Pickler(sink := _Sink(deadline), 5)
    pickler.definitions = {}
    try:
        pickler.dump(value)
    except Exception:
        return None
    facts = pickler.is_complete, pickler.has_shared_memory, list(pickler.definitions.values())
    return Snapshot(sink.hasher.digest(), *facts)


def is_live(value: Any) -> bool:
    """Whether a fork's copy is as good as the original, whatever happens to that."""
    kind = type(value)
    if issubclass(kind, _LOCKS) or is_shared_buffer(value):
        return True
    if issubclass(kind, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # it is in memory, or closed
            return bool(value.fileno() >= 0)
    is_hashable = bool(type(kind).__hash__)
    if kind.__module__ in ("builtins", "functools") or is_torchs(value) or not is_hashable:
        return False
    homes = (str(base.__module__) for base in kind.__mro__)
    return kind in multiprocessing_types() or any(h.startswith("multiprocessing.") for h in homes)


class _Sink:
    def __init__(self, deadline: float) -> None:
        self.hasher, self._deadline = xxh3_128(), deadline

    def write(self, chunk: Any) -> None:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self.hasher.update(pickle.PickleBuffer(chunk).raw())


class _Pickler(pickle.Pickler):
    """What it writes is never loaded, so `slice` stands for any constructor."""

    is_complete, has_shared_memory = True, False
    definitions: dict[int, Any]

    def reducer_override(self, obj: Any) -> Any:
        if obj is slice:
            return NotImplemented
        kind = type(obj)
        if kind is FunctionType:
            return slice, (id(obj), id(obj.__code__)), self._inside(obj)
        if issubclass(kind, type | ModuleType):
            if kind is not ModuleType and is_from_main(obj):
                self.definitions[id(obj)] = obj
        elif is_live(obj):
            self.has_shared_memory |= is_shared_buffer(obj)
        elif kind in (classmethod, staticmethod, property):
            return slice, (id(obj),), [part for _, part in live_parts(obj)]
        else:
            try:
                if (memory := memory_of_tensor(obj)) is not None:
                    return slice, memory
                reducer = copyreg.dispatch_table.get(kind)
                reduced = reducer(obj) if reducer else obj.__reduce_ex__(5)
                if not isinstance(reduced, str):
                    return reduced
                return slice, (id(obj),), own_dict(obj).get("__wrapped__")
            except Exception:
                self.is_complete = False
        return slice, (id(obj),)

    def _inside(self, function: FunctionType) -> Any:
        """Its globals are kept in step by other means, and a library's insides are its own."""
        if function.__globals__ is not main_variables():
            return vars(function).get("__wrapped__")
        self.definitions[id(function)] = function
        cells = [part for step, part in live_parts(function) if step.startswith(".<closure")]
        return cells, function.__defaults__, function.__kwdefaults__, vars(function)
