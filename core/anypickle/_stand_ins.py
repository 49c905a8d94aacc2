"""Objects that a pickler writes as something else."""

from collections.abc import Callable
from typing import Any


class Call:
    """Loads as the result of `function(*arguments)`."""

    __slots__ = ("_arguments", "_function")

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, *arguments: Any) -> Any:
        # pickle wants a constructor to be callable, even one that it only writes.
        return self._function(*self._arguments)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._function, self._arguments


class Later:
    """Reduces to `decide(*arguments)`, which is asked only when the pickler gets that far."""

    def __init__(self, decide: Callable[..., tuple[Any, ...]], *arguments: Any) -> None:
        self._decide, self._arguments = decide, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._decide(*self._arguments)


def first(*values: Any) -> Any:
    return values[0]


def last(*values: Any) -> Any:
    return values[-1]
