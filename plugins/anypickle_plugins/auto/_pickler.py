"""One pass of the C pickler, which asks for a repair only once per type."""

import pickle
from typing import Any

from ._job import Job

_NOTHING: frozenset[type] = frozenset()


class AutoPickler(pickle.Pickler):
    __slots__ = ("_main", "_plain", "_protocol", "job", "root")

    def __init__(
        self, file: Any, protocol: int, *, buffer_callback: Any = None, main: str | None = None
    ) -> None:
        super().__init__(file, protocol, buffer_callback=buffer_callback)
        self._protocol, self._main = protocol, main
        self._plain: set[type] | frozenset[type] = _NOTHING
        self.root: Any = None
        #: Made at the first object that is not a built-in container or scalar.
        self.job: Job | None = None

    @property
    def wrote_bytecode(self) -> bool:
        return self.job is not None and self.job.wrote_bytecode

    def dump(self, obj: Any) -> None:
        self.root = obj
        if self.job is not None:
            self.job.start(obj)
        super().dump(obj)

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) in self._plain:
            return NotImplemented
        return (self.job or self.begin()).reduce(obj)

    def begin(self) -> Job:
        # A subclass's persistent ids decide what is part of the graph, in rehearsals too.
        self.job = Job(type(self), self.root, self._protocol, self._main)
        self._plain = self.job.plain
        return self.job
