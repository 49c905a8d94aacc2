"""One pass of the C pickler, which asks for a repair only once per type."""

import functools
import pickle
from types import FunctionType
from typing import Any

from anypickle import toolkit

from ._dump_state import DumpState

_DEFAULTS = {"main": None, "source_lines": True}
_REBUILD = f"{__package__}.rebuild"
_NOTHING: frozenset[type] = frozenset()


class AutoPickler(pickle.Pickler):
    __slots__ = ("_options", "_plain", "_protocol", "root", "state")

    def __init__(
        self,
        file: Any,
        protocol: int,
        *,
        fix_imports: bool = True,
        buffer_callback: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(file, protocol, fix_imports=fix_imports, buffer_callback=buffer_callback)
        self._protocol, self._options = protocol, _DEFAULTS | options
        self._plain: set[type] | frozenset[type] = _NOTHING
        self.root: Any = None
        #: Made at the first object that is not a built-in container or scalar.
        self.state: DumpState | None = None

    @property
    def wrote_bytecode(self) -> bool:
        return self.state is not None and self.state.wrote_bytecode

    def dump(self, obj: Any) -> None:
        self.root = obj
        if self.state is not None:
            self.state.start(obj)
        super().dump(obj)

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        # Calls of `rebuild`'s functions are most of what a function by value consists of.
        if kind in self._plain or (kind is FunctionType and obj.__module__ == _REBUILD):
            return NotImplemented
        return (self.state or self.begin()).reduce(obj)

    def forget(self) -> None:
        self.state, self._plain = None, _NOTHING

    def begin(self) -> DumpState:
        # A subclass's persistent ids decide what is part of the graph, in dry runs too.
        self.state = DumpState(
            type(self), _import_dispatch(), self.root, self._protocol, self._options
        )
        self._plain = self.state.plain
        return self.state


@functools.cache
@toolkit.delaying_forks()
def _import_dispatch() -> Any:
    """The repairs are imported at the first object that might need one."""
    from ._dispatch import reducer_for

    return reducer_for
