"""The one private name of multiprocessing's that the pytest plugin uses.

A forkserver keeps the environment of its first start. But each process object gets a copy of
`current_process()._config`, which is pickled for the child. The child imports this module.
"""

import multiprocessing.process
import os
from typing import Any


class _Variable:
    """A stand-in whose loading gives the child's variable the value that the parent's has now."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return _assign, (self._name, os.environ.get(self._name))


def _assign(name: str, value: str | None) -> _Variable:
    os.environ.pop(name, None)
    os.environ.update({} if value is None else {name: value})
    return _Variable(name)


def _config() -> dict[str, Any]:
    return multiprocessing.process.current_process()._config  # type: ignore[attr-defined, no-any-return]


def pass_to_children(name: str) -> None:
    """Have each new child process get this environment variable as it is when the child starts."""
    _config()[name] = _Variable(name)


def stop_passing(name: str) -> None:
    _config().pop(name, None)
