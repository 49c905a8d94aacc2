"""`assert_roundtrip`, which fails a test unless an object survives being sent."""

from collections.abc import Callable
from typing import Any

from .. import DumpError, LoadError, dumps, loads
from .._backends.in_force import BackendScope
from .._switch.selection import Choice, chosen_or_current
from ._difference import first_difference
from ._fresh import DEFAULT_TIMEOUT, run_check, run_fresh
from ._outline import outline


# A failed test to unittest, and still the error that `dumps` or `loads` raised.
class DumpFailure(DumpError, AssertionError):
    pass


class LoadFailure(LoadError, AssertionError):
    pass


def assert_roundtrip(
    obj: Any,
    check: Callable[[Any], object] | None = None,
    *,
    backend: Choice | None = None,
    fresh: bool = True,
    timeout: float = DEFAULT_TIMEOUT,
) -> Any:
    """Fail unless `obj` survives being loaded in a fresh interpreter.

    `check(copy)` runs there, and fails by raising or by returning a false value other than `None`.
    Without it the copy must have the structure of `obj`. With `fresh=False` all happens in this
    process, and the copy is returned.
    """
    __tracebackhide__ = True
    if check is not None and not callable(check):
        raise TypeError(f"check must be a function of the copy, not {check!r}")
    chosen = chosen_or_current(backend)
    with BackendScope(chosen):
        # Before the dump, in case that changes the object.
        expected = outline(obj) if check is None else None
        try:
            data = dumps(obj)
        except DumpError as error:
            raise DumpFailure(str(error)) from error.__cause__
        if fresh:
            copy, actual = None, run_fresh(data, chosen, check or outline, timeout)
        else:
            try:
                copy = loads(data, backend=chosen)
            except LoadError as error:
                raise LoadFailure(str(error)) from error.__cause__
            actual = run_check(check or outline, copy)
    if expected is not None and (difference := first_difference(expected, actual)):
        raise AssertionError(f"the copy differs under backend {chosen.name!r}\n  {difference}")
    return copy
