"""The stages that have several inputs."""

import operator
from collections.abc import Iterator
from typing import Any

from .._pipe import Pipe
from .base import Stage, opened
from .transforms import Buffered


class Concat(Stage):
    def reset(self) -> None:
        self._number = 0

    def __iter__(self) -> Iterator[Any]:
        while self._number < len(self.inputs):
            with opened(self.inputs[self._number]) as (items,):
                yield from items
            self._number += 1

    def __len__(self) -> int:
        return sum(map(len, self.inputs))

    def inputs_in_use(self) -> tuple[Pipe[Any], ...]:
        return self.inputs[self._number : self._number + 1]

    def state_dict(self) -> dict[str, Any]:
        return {"input": self._number}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._number = operator.index(state["input"])


class Zip(Stage):
    def __iter__(self) -> Iterator[Any]:
        with opened(*self.inputs) as iterators:
            yield from zip(*iterators, strict=False)

    def __len__(self) -> int:
        return min(map(len, self.inputs))


class Mux(Buffered):
    def __iter__(self) -> Iterator[Any]:
        with opened(*self.inputs) as iterators:
            yield from self._flattened(zip(*iterators, strict=False))

    def __len__(self) -> int:
        return min(map(len, self.inputs)) * len(self.inputs)
