"""What a backend wrote, in a form that any engine's pickler can move."""

import functools
import pickle
import sys
from collections.abc import Sequence
from contextvars import ContextVar
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._backend import Backend, Bytes, Chain
from .._dump import Roots, dumps
from .._errors import DumpError
from .._load import load_payload, loads
from .._loan import Loan, Reducer
from .._payload import split
from .._selection import get_backend
from ._basics import leaves_basics

_opening: ContextVar["Parcel"] = ContextVar("anypickle.parcel")
# Connections, tensors and the like. There is no public way to this table that does not copy it.
SHARED_TYPES = vars(ForkingPickler)["_extra_reducers"]


class Parcel:
    """Only `open` loads it, so a failure to load cannot take the engine down."""

    __slots__ = ("_buffers", "_pieces", "left_to_engine")

    def __init__(
        self, pieces: Sequence[bytes], buffers: Sequence[Bytes], left_to_engine: Sequence[Any]
    ) -> None:
        self._pieces, self._buffers, self.left_to_engine = pieces, buffers, left_to_engine

    def open(self, backend: Backend) -> Any:
        token = _opening.set(self)
        try:
            options = {"buffers": list(map(bytearray, self._buffers))}
            return load_payload(*split(memoryview(b"".join(self._pieces))), backend, options)
        finally:
            _opening.reset(token)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        # Arrays are read only now, so that a thousand waiting tasks do not hold a thousand copies.
        buffers = list(map(pickle.PickleBuffer if protocol >= 5 else bytes, self._buffers))
        return Parcel, (self._pieces, buffers, self.left_to_engine)


class Packer(Loan):
    """Makes one parcel."""

    #: Whether a tensor may be moved into shared memory, if it is not there yet.
    shares_new_memory = True

    def __init__(self, *, is_remote: bool, engine_shares: bool) -> None:
        """`engine_shares`: whether its pickler can pass on connections and shared memory."""
        self._is_remote, self._engine_shares = is_remote, engine_shares

    def pack(self, obj: Any, backend: Backend, what: str, roots: Roots) -> Parcel:
        try:
            pieces = list(map(bytes, self.dump(obj, backend, what, roots)))
            return Parcel(pieces, self.buffers, [part for _, part in self._left.values()])
        finally:
            vars(self).clear()  # the reducers refer back here, and would keep `obj` alive

    def begin(self, link: Backend) -> Backend:
        self._left: dict[int, tuple[int, Any]] = {}
        self._link = link
        return super().begin(link.for_remote_workers() if self._is_remote else link)

    def reducer_for(self, kind: type) -> Reducer | None:
        if not self._engine_shares:
            return None
        if kind is getattr(sys.modules.get("numpy"), "ndarray", None):
            return self._leave_if_large if leaves_basics(self._link) else None
        # The table also has methods and partials, which may hold anything.
        is_shared = kind in SHARED_TYPES and kind.__module__ not in ("builtins", "functools")
        return self._leave_to_engine if is_shared else None

    def _leave_if_large(self, array: Any) -> Any:
        # Before protocol 5, only numpy can load a writable array without one more copy.
        is_large = array.nbytes >= self.smallest_buffer and not array.dtype.hasobject
        return self._leave_to_engine(array) if is_large else NotImplemented

    def _leave_to_engine(self, obj: Any) -> Any:
        if type(obj).__module__.startswith("torch") and hasattr(obj, "is_shared"):
            is_in_graph = getattr(obj, "grad_fn", None) is not None
            if not self.shares_new_memory and (is_in_graph or not _is_shared(obj)):
                return NotImplemented
            if is_in_graph:
                raise DumpError("a tensor's graph stays in its process\nCall .detach() on it.")
        position, _ = self._left.setdefault(id(obj), (len(self._left), obj))
        return from_engine, (position,)


def _is_shared(tensor: Any) -> bool:
    try:
        return bool(getattr(tensor, "_untyped_storage", tensor).is_shared())
    except RuntimeError:  # a sparse one has no storage
        return False


def from_engine(position: int) -> Any:
    return _opening.get().left_to_engine[position]


def pack_backend(backend: Backend) -> bytes:
    """The backend with its options. It need have no entry point, and may be from a notebook."""
    if "_packed" not in vars(backend):
        writers = Chain([get_backend("auto", main="value"), get_backend("pickle")])
        vars(backend)["_packed"] = dumps(backend, backend=writers)
    packed: bytes = vars(backend)["_packed"]
    return packed


@functools.lru_cache(maxsize=32)
def open_backend(packed: bytes) -> Backend:
    backend: Backend = loads(packed)
    vars(backend)["_packed"] = packed
    return backend
