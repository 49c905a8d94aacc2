"""Reducers that the core lends to a backend's pickler, for one dump."""

import functools
import pickle
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias, cast

from ._backend import Backend, Bytes
from ._dump import Roots, Subject, first_success
from ._payload import DEFAULT_PROTOCOL, frame
from ._pickler_backend import PicklerBackend, derive

#: Returns what `__reduce__` would, or NotImplemented to leave the object to the backend.
Reducer: TypeAlias = Callable[[Any], Any]

# Not on the pickler, since a backend may make further picklers of the same class to rehearse.
_current: ContextVar["Loan"] = ContextVar("anypickle.loan")


class Loan:
    """A dump whose large buffers stay where they are. Subclasses add the reducers.

    Only a `PicklerBackend` takes them. Any other writes the object unaided.
    """

    smallest_buffer = 1 << 16

    def dump(
        self, obj: Any, chosen: Backend, what: str | None = None, roots: Roots = "obj"
    ) -> list[Bytes]:
        """The payload in pieces. `buffers` then has what it left out."""

        def write(link: Backend) -> list[Bytes]:
            writer = self.begin(link)
            encoded = writer.encode(self.root_for(obj), DEFAULT_PROTOCOL, self._is_in_band)
            return frame(link, DEFAULT_PROTOCOL, *encoded)

        subject = Subject(DEFAULT_PROTOCOL, what, roots, (), self.begin)
        token = _current.set(self)
        try:
            return first_success(obj, chosen, write, subject)
        finally:
            _current.reset(token)

    def begin(self, link: Backend) -> Backend:
        """Forget any earlier attempt, and return the backend that is to write this one."""
        self.buffers: list[memoryview] = []
        self.reducers: dict[type, Reducer | None] = {}
        if not isinstance(link, PicklerBackend):
            return link
        if "_borrower" not in vars(link):
            # A copy, so that a `dumps` inside some `__getstate__` writes an ordinary payload.
            borrowing = _borrowing(cast(Any, link.pickler_class))
            vars(link)["_borrower"] = link._copy_with(pickler_class=borrowing)
        writer: Backend = vars(link)["_borrower"]
        return writer

    def root_for(self, obj: Any) -> Any:
        return obj

    def reducer_for(self, kind: type) -> Reducer | None:
        return None

    def _is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes < self.smallest_buffer:
            return True
        self.buffers.append(view)
        return False


@functools.lru_cache(maxsize=64)
def _borrowing(base: type[Any]) -> type[Any]:
    inherited = getattr(base, "reducer_override", None)

    def reducer_override(self: Any, obj: Any) -> Any:
        loan, kind = _current.get(), type(obj)
        try:
            reducer = loan.reducers[kind]
        except KeyError:
            reducer = loan.reducers[kind] = loan.reducer_for(kind)
        if reducer is not None and (reduced := reducer(obj)) is not NotImplemented:
            return reduced
        return NotImplemented if inherited is None else inherited(self, obj)

    return derive(base, reducer_override=reducer_override)
