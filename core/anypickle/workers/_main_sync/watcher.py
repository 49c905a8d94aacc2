"""Looking for changes in the objects that a pool's workers have inherited."""

import time
import warnings
from collections.abc import Iterable
from typing import Any

from ..._private_apis.interpreter import calling_frame, frames_from, module_of
from .reach import is_code
from .snapshots import Snapshot, is_live, snapshot_of

_PAUSE_IN_SECONDS = 0.25
_CHANGED, _UNSEEN = "it has changed", "a change in it cannot be seen"


class Watcher:
    def __init__(self) -> None:
        #: Until the first call has been written, all is as the workers will get it.
        self.is_before_fork = True
        # All by the object's id. The snapshot is None if there is none to rely on.
        self._at_fork: dict[int, tuple[Any, Snapshot | None]] = {}
        self._changed: set[int] = set()
        self._doubts: dict[int, str] = {}
        self._warned: set[tuple[str, str]] = set()
        self._warnings: list[str] = []
        self._last_submitted = self._next_look = 0.0

    def add(self, values: Iterable[Any], deadline: float = float("inf")) -> None:
        for value in values:
            if id(value) not in self._at_fork:
                self._at_fork[id(value)] = value, snapshot_of(value, deadline)
                self._doubts[id(value)] = ""

    def __contains__(self, value: Any) -> bool:
        return id(value) in self._at_fork

    def definitions_in(self, value: Any) -> list[Any]:
        snapshot = self._at_fork.get(id(value), (None, None))[1]
        return snapshot.definitions if snapshot else []

    def has_shared_memory(self, value: Any) -> bool:
        if self.is_before_fork and not is_code(value):
            self.add([value])
        snapshot = self._at_fork.get(id(value), (None, None))[1]
        return snapshot is not None and snapshot.has_shared_memory

    def look_at_all(self) -> None:
        """So that it takes no more than a tenth of the time, it may do nothing."""
        if (start := time.monotonic()) >= self._next_look:
            for value, _ in list(self._at_fork.values()):
                self._look_at(value)
            self._next_look = start + 10 * (time.monotonic() - start)

    def forget(self, value: Any) -> None:
        self._at_fork.pop(id(value), None)
        self._doubts.pop(id(value), None)
        self._changed.discard(id(value))

    def begin_submission(self, has_caught_up: bool) -> None:
        """A burst of calls pays for one look. It ends when the last call has its result."""
        if has_caught_up or time.monotonic() - self._last_submitted > _PAUSE_IN_SECONDS:
            self._doubts, self._warned = {}, {each for each in self._warned if each[1] == _UNSEEN}

    def end_submission(self) -> None:
        self.is_before_fork, self._last_submitted = False, time.monotonic()
        while self._warnings:
            modules = map(module_of, frames_from(calling_frame()))
            ours = ("anypickle.", "contextlib", "multiprocessing.")
            level = next((at for at, name in enumerate(modules, 2) if not name.startswith(ours)), 2)
            warnings.warn(self._warnings.pop(0), RuntimeWarning, stacklevel=level)

    def doubt_about(self, value: Any) -> str:
        """Empty if the workers' object is as this one is."""
        if self.is_before_fork:
            self.add([value])
        doubts = self._doubts
        if id(value) not in doubts:
            doubts[id(value)] = "" if is_live(value) else self._look_at(value)
        return doubts[id(value)]

    def _look_at(self, value: Any) -> str:
        then = self._at_fork.setdefault(id(value), (value, None))[1]
        if then is None:
            return _UNSEEN
        # For good: some worker may get this value, so even a return to the first one is news.
        if id(value) in self._changed or (snapshot_of(value) or (b"",))[0] != then.digest:
            self._changed.add(id(value))
            return _CHANGED
        return "" if then.is_complete else _UNSEEN

    def warn_of(self, place: str, doubt: str) -> None:
        if (place, doubt) not in self._warned:
            self._warned.add((place, doubt))
            self._warnings.append(
                f"the global {place} cannot be sent to the workers, and {doubt}. They have it as "
                "it was when they started. Make a new pool to give it to them as it is now."
            )
