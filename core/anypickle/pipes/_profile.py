"""`profile`, which measures each stage's items and time."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from .._devices import import_torch
from ._engine.driving import close
from ._engine.graph import check_is_pipe, stages_of
from ._engine.node import Node


class StageProfile:
    """A stage, how many items it yielded, and its time without that of the stages above it."""

    def __init__(self, stage: Node, clock: threading.local, label: Callable[[str], Any]) -> None:
        self.stage, self.items, self.seconds = stage, 0, 0.0
        self._clock, self._label, self._name = clock, label, repr(stage)

    def around(self, items: Any) -> "_Timed":
        return _Timed(self, items)

    def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        if self.stage._cursor.meter is not self:  # the block has ended
            return step(*arguments)
        clock = self._clock
        outer, clock.inside = getattr(clock, "inside", 0.0), 0.0
        start = time.perf_counter()
        try:
            with self._label(self._name):
                item = step(*arguments)
        finally:
            spent = time.perf_counter() - start
            self.seconds += spent - clock.inside
            clock.inside = outer + spent
        self.items += 1
        return item


class _Timed:
    def __init__(self, profile: StageProfile, items: Any) -> None:
        self._step, self._items = profile._step, items

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self._step(next, self._items)

    def send(self, value: Any) -> Any:
        return self._step(self._items.send, value)

    def throw(self, error: BaseException) -> Any:
        return self._step(self._items.throw, error)

    def close(self) -> None:
        close(self._items)


class Profile(list[StageProfile]):
    """The stages from the sources on. It prints as a table."""

    def __repr__(self) -> str:
        rows = (f"{row.items:>10,} {row.seconds:>10.4f}  {row.stage!r}" for row in self)
        return "\n".join([f"{'items':>10} {'own s':>10}  stage", *rows])


@contextlib.contextmanager
def profile(pipe: Node, *, label_torch: bool = False) -> Iterator[Profile]:
    """Measure the loops that begin in this block. `label_torch` is for torch's profiler."""
    check_is_pipe(pipe)
    label: Any = import_torch().profiler.record_function if label_torch else contextlib.nullcontext
    clock = threading.local()
    rows = Profile(StageProfile(stage, clock, label) for stage in stages_of(pipe))
    earlier = [row.stage._cursor.meter for row in rows]
    for row in rows:
        row.stage._cursor.meter = row
    try:
        yield rows
    finally:
        for row, meter in zip(rows, earlier, strict=True):
            row.stage._cursor.meter = meter
