"""The backend's pickles inside someone else's pickle: the writing end.

They are segments of one stream, with one memo, so objects, cells and classes that several
segments mention stay the same object. `_rebuild.Channel` is the reading end.
"""

import contextlib
import functools
import itertools
from typing import Any

from . import _rebuild
from ._backend import Backend, Chunks, links_of
from ._dump import Subject, first_success
from ._payload import DEFAULT_PROTOCOL, frame
from ._pickler_backend import PicklerBackend, collector, derive
from ._selection import Attempt
from ._state import is_routed

#: The constructor calls of objects that are written without their state, by id.
Blanks = dict[int, tuple[Any, ...]]


class Channel:
    def __init__(self, backend: Backend, blanks: Blanks) -> None:
        self._backend = backend
        self._blanks = blanks
        self._streams: dict[int, _Stream] = {}
        self._stream_numbers = itertools.count()
        self._positions: dict[int, int] = {}
        self._borrowed: list[Any] = []
        #: The ids of the objects that the reading end already has.
        self.delivered: set[int] = set()
        self._picklers = 0

    def __reduce__(self) -> tuple[Any, ...]:
        self._picklers += 1
        return _rebuild.Channel, ()

    @property
    def is_stale(self) -> bool:
        """A pickler reduces an object once. A second one lacks the earlier segments."""
        return self._picklers > 1

    def borrow(self, objects: list[Any]) -> tuple[Any, ...]:
        """Refer to these by position from now on. Returns the ones that are new."""
        new = tuple(obj for obj in objects if id(obj) not in self._positions)
        self._positions.update(zip(map(id, new), itertools.count(len(self._borrowed))))
        self._borrowed += new
        self.delivered.update(map(id, new))
        return new

    def write(self, obj: Any) -> tuple[int | None, bytes]:
        """The number of the stream, if any, and the payload that continues it with `obj`."""
        write = functools.partial(self._write_with, obj=obj)
        subject = Subject(roots="field", borrowed=self._positions.keys())
        return first_success(obj, self._backend, write, subject)

    def _write_with(self, link: Backend, obj: Any) -> tuple[int | None, bytes]:
        if not isinstance(link, PicklerBackend):
            return None, _payload(link, *link.encode(obj, DEFAULT_PROTOCOL, None))
        # Put back only on success: a failure leaves memo entries that the reading end lacks.
        stream = self._streams.pop(id(link), None) or _Stream(
            link, next(self._stream_numbers), self._positions, self._blanks
        )
        payload = _payload(link, *stream.encode(obj))
        self._streams[id(link)] = stream
        return stream.number, payload


def _payload(link: Backend, chunks: Chunks, has_bytecode: bool) -> bytes:
    return b"".join(frame(link, DEFAULT_PROTOCOL, chunks, has_bytecode))


class _Stream:
    def __init__(
        self, link: PicklerBackend, number: int, positions: dict[int, int], blanks: Blanks
    ) -> None:
        self.number = number
        self._chunks: Chunks = []
        base = link._watched_class(DEFAULT_PROTOCOL)
        inherited = getattr(base, "reducer_override", lambda pickler, obj: NotImplemented)
        cls = derive(
            base,
            persistent_id=lambda _, obj: positions.get(id(obj)),
            reducer_override=lambda pickler, obj: blanks.get(id(obj)) or inherited(pickler, obj),
        )
        self._pickler = cls(collector(self._chunks), DEFAULT_PROTOCOL, **link.pickler_options)

    def encode(self, obj: Any) -> tuple[Chunks, bool]:
        self._pickler.dump(obj)
        chunks = self._chunks.copy()
        self._chunks.clear()
        return chunks, getattr(self._pickler, "wrote_bytecode", False)


def try_writing(backend: Backend, obj: Any) -> list[Any] | None:
    """If the backend can write `obj`, the `Serializable` objects in it, which are left aside."""

    def try_with(link: Backend) -> list[Any]:
        inside: list[Any] = []

        def persistent_id(pickler: Any, part: Any) -> int | None:
            if not is_routed(type(part)):
                return None
            inside.append(part)
            return len(inside)

        if isinstance(link, PicklerBackend):
            cls = derive(link._watched_class(DEFAULT_PROTOCOL), persistent_id=persistent_id)
            cls(collector([]), DEFAULT_PROTOCOL, **link.pickler_options).dump(obj)
        else:
            link.encode(obj, DEFAULT_PROTOCOL, None)
        return inside

    for link in links_of(backend):
        with contextlib.suppress(Exception), Attempt(link):
            return try_with(link)
    return None  # the other pickler gets the object, and writes it or says why not
