"""A digest of each attribute of a class, which changes when the attribute does, even in place.

By these a receiver tells what the sender has changed from what it has stored there itself.
"""

import functools
import itertools
import marshal
import pickle
import sys
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from xxhash import xxh3_64, xxh3_64_digest, xxh3_64_intdigest

from anypickle import toolkit

from .._introspection import (
    ATOMS,
    DEFINITIONS,
    cell_values,
    fields_of,
    is_serializable,
    is_standard,
    own_dict,
)
from .._private_apis import held_by

_MOST_UNCOUNTED = 10_000


class Versioner(pickle.Pickler):
    """A pickler that hashes one class's attributes. What it writes could never be loaded."""

    def __init__(self, cls: type) -> None:
        self._cls, self._hasher = cls, xxh3_64()
        update = self._hasher.update
        super().__init__(SimpleNamespace(write=lambda x: update(pickle.PickleBuffer(x).raw())), 5)
        #: Whether the last value shares something with what else a payload may hold.
        self.reaches_outside = False

    def version_of(self, value: Any) -> bytes | None:
        """None if there is no telling."""
        self.reaches_outside = False
        if type(value) in ATOMS:
            return xxh3_64_digest(pickle.dumps(value, 5))
        self._hasher.reset()
        try:
            self.dump(value)
        except Exception:
            return None
        finally:
            self.clear_memo()
        return self._hasher.digest()

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if obj is int:
            return NotImplemented
        if kind is FunctionType and not _is_a_librarys(obj):
            return int, (), self._parts_of_function(obj)
        if issubclass(kind, DEFINITIONS):
            return int, (id(obj),)
        self.reaches_outside |= issubclass(kind, self._cls)
        if is_serializable(kind):  # whose hooks must not take this for a dump
            return int, (id(kind),), fields_of(obj)
        try:
            reduced = obj.__reduce_ex__(5)
        except Exception:
            return int, (id(kind),), held_by(obj)
        if isinstance(reduced, str):
            return int, (reduced,), own_dict(obj).get("__wrapped__")
        length = len(obj) if hasattr(kind, "__len__") and any(reduced[3:5]) else 0
        contents = [
            list(itertools.islice(each or (), length + _MOST_UNCOUNTED)) for each in reduced[3:5]
        ]
        if any(len(each) == length + _MOST_UNCOUNTED for each in contents):
            raise OverflowError  # they may never end
        return int, (), [*reduced[:3], *contents]

    def _parts_of_function(self, function: FunctionType) -> list[Any]:
        parts = [_digest(function.__code__), function.__defaults__, function.__kwdefaults__]
        is_own_module = not is_standard(function.__globals__.get("__name__"))
        for value in toolkit.globals_used(function).values() if is_own_module else ():
            if value is self._cls or _is_a_librarys(value):
                parts.append(id(value))
            else:
                self.reaches_outside = True
        parts += assigned_globals(function).values()
        cells = function.__closure__ or ()
        for index, value in cell_values(function).items():
            parts.append(value)
            is_shared = sys.getrefcount(cells[index]) > 2 or not _is_fixed(value)
            self.reaches_outside |= is_own_module and is_shared and value is not self._cls
        return [*parts, vars(function)]


def assigned_globals(function: FunctionType) -> dict[str, Any]:
    names, variables = toolkit.names_in(function.__code__, "STORE_GLOBAL"), function.__globals__
    return {name: variables[name] for name in names if name in variables}


def _is_a_librarys(value: Any) -> bool:
    if issubclass(type(value), type | FunctionType):
        return toolkit.is_importable(value) and not toolkit.is_from_main(value)
    return issubclass(type(value), ModuleType | BuiltinFunctionType)


def _is_fixed(value: Any) -> bool:
    kind = type(value)
    return (
        kind in ATOMS
        or issubclass(kind, DEFINITIONS)
        or kind.__module__ in ("dataclasses", "typing", "types")
    )


@functools.lru_cache(maxsize=4096)
def _digest(code: CodeType) -> int:
    # Later versions of the format depend on reference counts.
    return xxh3_64_intdigest(marshal.dumps(code, 2))
