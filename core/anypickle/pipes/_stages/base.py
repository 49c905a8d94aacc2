"""The base of the built-in stages.

Python raises Ctrl-C where a function starts or resumes, after a call, and at the end of a loop's
body. So between taking an item and storing or yielding it, a stage does none of those outside a
`try` that puts the item in `cursor.unfinished`. That is why they use `del` and `+=`.
"""

import contextlib
import itertools
import operator
import os
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_intdigest

from ..._scope import call_with
from .._engine.driving import reader
from .._engine.graph import check_is_pipe, stages_of
from .._engine.node import own_method
from .._pipe import Pipe


class Stage(Pipe[Any]):
    """A built-in stage. Its public attributes are its settings, and the others its position."""

    _is_built_in = True
    #: Whether several branches read from it.
    is_shared = False
    #: Of a shard that is not the whole: how many there are, and which this is.
    share: tuple[int, int] | None = None
    inputs: tuple[Pipe[Any], ...] = ()
    #: Whether what its function changes is part of its position.
    remember = True

    def __init__(self, *inputs: Pipe[Any]) -> None:
        check_is_pipe(*inputs)
        self.inputs = inputs
        self.reset()

    def reset(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def settings(self) -> dict[str, Any]:
        """What must be the same in a pipeline that takes this one's state."""
        return self._cursor.scalar_arguments()

    def function(self) -> Any:
        """The user's function that it calls, if any."""
        own = vars(self)
        return next((own[name] for name in ("fn", "key", "classifier") if name in own), None)

    def unfinished_and(self, items: Iterator[Any]) -> Iterator[Any]:
        """Return `items`, after the item that an exception kept this stage from finishing."""

        def unfinished() -> Iterator[Any]:
            for item in self._cursor.unfinished:
                self._cursor.unfinished = ()
                yield item

        return itertools.chain(unfinished(), items)

    def inputs_to_restart(self) -> tuple[Pipe[Any], ...]:
        return self.inputs

    def inputs_in_use(self) -> tuple[Pipe[Any], ...]:
        return self.inputs

    def is_outdated(self) -> bool:
        """Whether its position belongs to a pass that another branch has since replaced."""
        return False

    def check_state(self, state: dict[str, Any]) -> None:
        trial = object.__new__(type(self))
        vars(trial).update(self.__getstate__())
        own_method(trial, "load_state_dict")(state)

    def take_pending(self) -> None:
        pending, self._cursor.pending = self._cursor.pending, None
        self.reset()
        if pending is not None:
            own_method(self, "load_state_dict")(pending[0])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.take_pending()


class RandomStage(Stage):
    """A stage with a seed. Its numbers are hashes of a count, to resume at once on any Python."""

    def choose_seed(self, seed: int | None) -> None:
        self.is_seeded = seed is not None
        # Drawn now, so that the copies in workers agree.
        self.seed = int.from_bytes(os.urandom(7)) if seed is None else operator.index(seed)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "seed": self.seed if self.is_seeded else None}

    def state_dict(self) -> dict[str, Any]:
        return {"seed": self.seed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seed = operator.index(state["seed"])

    def key(self) -> int:
        """Differs between passes, and between the shards that the stage is below."""
        shards = [stage.share for stage in stages_of(self) if stage._is_built_in and stage.share]
        text = repr((self.seed, self._cursor.epoch, self._cursor.lap, shards))
        return xxh3_64_intdigest(text.encode())


@contextlib.contextmanager
def opened(*pipes: Pipe[Any]) -> Iterator[list[Iterator[Any]]]:
    """Iterators that are closed with the stage, and so close any files above it."""
    iterators: list[Any] = [call_with(reader, pipe, iter, pipe) for pipe in pipes]
    try:
        yield iterators
    finally:
        for iterator in iterators:
            iterator.close()


def positive(name: str, value: int) -> int:
    if operator.index(value) < 1:
        raise ValueError(f"{name} must be at least 1, not {value}")
    return operator.index(value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r}")
    return value
