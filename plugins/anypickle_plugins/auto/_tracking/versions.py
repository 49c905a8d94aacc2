"""A version for each attribute of a class, which changes when the attribute does, even in place.

By these a receiver tells what the sender has changed from what it has stored there itself.
"""

import marshal
from collections.abc import Callable
from types import FunctionType
from typing import Any

from xxhash import xxh3_64_digest

from anypickle.introspection import (
    SCALARS,
    Digest,
    cell_values,
    digest,
    globals_used,
    is_importable,
    reachable,
)


class Versions:
    """A maker of versions, which reads once what many attributes share."""

    def __init__(self, has_own_globals: Callable[[FunctionType], bool]) -> None:
        self._has_own_globals = has_own_globals
        self._known: dict[int, tuple[Any, Digest, list[Any]]] = {}

    def of(self, attribute: Any) -> bytes | None:
        """Return a digest of a value and of its functions' globals, or None if one is opaque."""
        if type(attribute) in SCALARS:  # as most are
            return xxh3_64_digest(marshal.dumps(attribute, 2))
        digests = [self._known[id(v)][1] for v in list(reachable([attribute], self._globals_under))]
        is_complete = all(each.is_complete for each in digests)
        return xxh3_64_digest(b"".join(each.value for each in digests)) if is_complete else None

    def _globals_under(self, value: Any) -> list[Any]:
        if id(value) not in self._known:
            own, shared = _split(value)
            found = digest(own, seen=(seen := dict[int, Any]()))
            functions = (each for each in (value, *seen.values()) if type(each) is FunctionType)
            used = map(globals_used, filter(self._has_own_globals, functions))
            shared += (each for variables in used for each in variables.values())
            self._known[id(value)] = value, found, shared
        return self._known[id(value)][2]


def _split(value: Any) -> tuple[Any, list[Any]]:
    """Return what is a method's own, and what it may share with others: its closure's objects."""
    if type(value) in (classmethod, staticmethod):
        return type(value), [value.__func__]
    if type(value) is property:
        return property, [value.fget, value.fset, value.fdel]
    if type(value) is not FunctionType or not value.__closure__ or is_importable(value):
        return value, []
    held = cell_values(value)
    scalars = {name: each for name, each in held.items() if type(each) in SCALARS}
    own = value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), scalars
    return own, [each for name, each in held.items() if name not in scalars]
