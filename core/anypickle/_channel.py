"""The backend's pickles inside someone else's pickle: the writing end.

They are segments of one stream, with one memo, so objects, cells and classes that several
segments mention stay the same object. `_rebuild.Channel` is the reading end.
"""

import itertools
from types import SimpleNamespace
from typing import Any

from . import _rebuild
from ._backend import Backend, Chunks, links_of
from ._dump import Failures, dump_error
from ._payload import DEFAULT_PROTOCOL, frame
from ._pickler_backend import PicklerBackend, derive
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
        failures: Failures = []
        for link in links_of(self._backend):
            try:
                with Attempt(link):
                    return self._write_with(link, obj)
            except Exception as error:
                failures.append((link, error))
                # Its memo now has entries that the reading end will never get.
                self._streams.pop(id(link), None)
        raise dump_error(obj, self._backend, failures) from failures[-1][1]

    def _write_with(self, link: Backend, obj: Any) -> tuple[int | None, bytes]:
        if isinstance(link, PicklerBackend):
            if id(link) not in self._streams:
                number = next(self._stream_numbers)
                self._streams[id(link)] = _Stream(link, number, self._positions, self._blanks)
            stream = self._streams[id(link)]
            return stream.number, b"".join(frame(link, DEFAULT_PROTOCOL, *stream.encode(obj)))
        return None, b"".join(frame(link, DEFAULT_PROTOCOL, *link.encode(obj, 5, None)))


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
        file = SimpleNamespace(write=self._chunks.append)
        self._pickler = cls(file, DEFAULT_PROTOCOL, **link.pickler_options)

    def encode(self, obj: Any) -> tuple[Chunks, bool]:
        self._pickler.dump(obj)
        chunks = self._chunks.copy()
        self._chunks.clear()
        return chunks, getattr(self._pickler, "wrote_bytecode", False)


def accepts(backend: Backend, obj: Any) -> bool:
    """Whether the backend can write `obj`, if the `Serializable` objects in it are left aside."""
    for link in links_of(backend):
        try:
            with Attempt(link):
                if isinstance(link, PicklerBackend):
                    cls = derive(link._watched_class(DEFAULT_PROTOCOL), persistent_id=_if_routed)
                    cls(SimpleNamespace(write=id), DEFAULT_PROTOCOL, **link.pickler_options).dump(
                        obj
                    )
                else:
                    link.encode(obj, DEFAULT_PROTOCOL, None)
        except Exception:
            continue  # the other pickler gets the object, and writes it or says why not
        return True
    return False


def _if_routed(pickler: Any, obj: Any) -> bool | None:
    return is_routed(type(obj)) or None
