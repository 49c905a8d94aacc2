"""What is in force where work is submitted, and must be so wherever that work is written or run."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from ... import Backend, DumpError, current_backend, dumps, get_backend, loads
from ..._backends.backend import notes_on
from ..._backends.in_force import BackendScope
from ..._hooks.reducers import Reducer, ReducersScope, reducer_blocks
from ..._hooks.state import HookScope, hook_blocks
from ..._switch.selection import Chain


class Settings:
    """A backend with the reducers, which go to the workers, and the state hooks, which do not.

    The hooks are here because an engine may have a call written later, by a thread of its own.
    """

    def __init__(
        self,
        backend: Backend,
        reducers: tuple[ReducersScope, ...] = (),
        hooks: tuple[HookScope, ...] = (),
    ) -> None:
        self.backend, self._reducers, self._hooks = backend, reducers, hooks
        self._packed: bytes | None = None

    @staticmethod
    def current() -> "Settings":
        return Settings(current_backend(), reducer_blocks.get(), hook_blocks.get())

    def in_force(self) -> contextlib.AbstractContextManager[Backend]:
        if self._reducers or self._hooks or reducer_blocks.get():
            return self._with_reducers_and_hooks()
        return BackendScope(self.backend)

    @contextlib.contextmanager
    def _with_reducers_and_hooks(self) -> Iterator[Backend]:
        # In place of the reducers that are in force, which a fork may have inherited.
        reducers, hooks = reducer_blocks.get(), hook_blocks.get()
        try:
            reducer_blocks.set(self._reducers)
            hook_blocks.set((*hooks, *(hook for hook in self._hooks if hook not in hooks)))
            with BackendScope(self.backend):
                yield self.backend
        finally:
            reducer_blocks.set(reducers)
            hook_blocks.set(hooks)

    def pack(self, is_remote: bool) -> bytes:
        if self._packed is None:
            self._packed = self._pack(is_remote) if self._reducers else pack_backend(self.backend)
        return self._packed

    def _pack(self, is_remote: bool) -> bytes:
        table: dict[tuple[str, str], Reducer] = {}
        by_class: dict[type, Reducer] = {}
        for block in self._reducers:
            reducers: Any = block.value
            if type(reducers) is _ReducersByName:
                table |= reducers.table
            else:
                by_class |= reducers
                table |= {_name(kind): reducer for kind, reducer in reducers.items()}
        for kind, reducer in by_class.items():
            if table[_name(kind)] is not reducer:
                raise DumpError(
                    f"two classes called {'.'.join(_name(kind))} have different reducers, and "
                    "workers know a class by its name. Give each a __qualname__ of its own."
                )
        try:
            return dumps((pack_backend(self.backend), table), backend=_writers(is_remote))
        except DumpError as error:
            raise DumpError(f"the reducers in force cannot go to the workers: {error}") from error


class _ReducersByName:
    """In a worker, a type may be missing, or be another copy of a class that came by value."""

    def __init__(self, table: dict[tuple[str, str], Reducer]) -> None:
        self.table = table

    def get(self, kind: type) -> Reducer | None:
        return self.table.get(_name(kind))


def _name(kind: type) -> tuple[str, str]:
    return "__main__" if kind.__module__ == "__mp_main__" else kind.__module__, kind.__qualname__


def _writers(is_remote: bool) -> Backend:
    # A remote worker may have another Python.
    auto = get_backend("auto", **({"main": "value", "code": "prefer-source"} if is_remote else {}))
    return Chain([auto, get_backend("pickle")])


def pack_backend(backend: Backend) -> bytes:
    """The backend with its options. It need have no entry point, and may be from a notebook."""
    notes = notes_on(backend)
    notes.packed = notes.packed or dumps(backend, backend=_writers(is_remote=True))
    return notes.packed


@functools.lru_cache(maxsize=32)
def unpack_settings(packed: bytes) -> Settings:
    """What `Settings.pack` or `pack_backend` gave."""
    found = loads(packed)
    if isinstance(found, Backend):
        notes_on(found).packed = packed
        settings = Settings(found)
    else:
        reducers: Any = _ReducersByName(found[1])
        settings = Settings(unpack_settings(found[0]).backend, (ReducersScope(reducers),))
    settings._packed = packed
    return settings
