"""A digest of a source's items and their order, from a sample that reads no lazy data.

States hold the digest, so it must be the same in every process, release and Python.
"""

import itertools
import os
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from xxhash import xxh3_64_hexdigest

from ...introspection import attributes, own_dict
from ...introspection._known_types import base_among, is_from_data_library
from ...introspection._parts import DICT_VIEWS

_MOST_ITEMS, _MOST_ELEMENTS, _MOST_PARTS, _DEEPEST, _TEXT_ENDS = 2000, 10_000, 16, 3, 100
_NUMBERS = {type(None), bool, int, float, complex}
_SEQUENCES: tuple[Any, ...] = (list, tuple, str, bytes)
_COLLECTIONS = {dict, Counter, OrderedDict, defaultdict, deque, *DICT_VIEWS}
_ARRAYS = {"numpy.ndarray", "numpy.generic", "torch.Tensor", "numpy.memmap"}
_SHOWN_WHOLE = {"datetime.date", "datetime.time", "datetime.timedelta", "decimal.Decimal"}


class Sample:
    """What is known of one source's data. A stage may change an item, so each is read only once."""

    def __init__(self) -> None:
        self._marks: dict[int, tuple[Any, str]] = {}
        self._of_array: str | None = None

    def begin_pass(self, data: Any) -> None:
        self._of_array = None
        self._read(data)

    def digest(self, data: Any) -> str | None:
        """Return the digest of `data`, or None if that cannot be seen without reading it."""
        text = self._read(data)
        return text and xxh3_64_hexdigest(text.encode())

    def _read(self, data: Any) -> str | None:
        if _is_array(data):
            self._of_array = self._of_array or ascii(_elements(data, _MOST_ELEMENTS))
            return self._of_array
        if (items := _items_in_memory(data)) is None:
            return None
        known = self._marks
        self._marks = {id(i): known.get(id(i)) or (i, ascii(_mark(i))) for i in items}
        return "\n".join(self._marks[id(item)][1] for item in items)


def _items_in_memory(data: Any) -> list[Any] | None:
    if any(getattr(type(data), "__getitem__", None) is each.__getitem__ for each in _SEQUENCES):
        return [data[at] for at in _spread(len(data), _MOST_ITEMS)]
    if type(data) in _COLLECTIONS or (is_from_data_library(type(data)) and _is_column(data)):
        return list(itertools.islice(data, _MOST_ITEMS))
    # A lazy dataset is usually a list of files and a way to read them.
    names = (each for each in own_dict(data).values() if _lists_files_of(data, each))
    return [item for each in names for item in _items_in_memory(each) or ()] or None


def _is_column(data: Any) -> bool:
    return type(data).__name__ in ("Index", "Series")  # of pandas or polars


def _lists_files_of(data: Any, held: Any) -> bool:
    if type(held) not in (list, tuple) or not held or not hasattr(type(data), "__len__"):
        return False
    first = held[0][0] if type(held[0]) is tuple and held[0] else held[0]
    return isinstance(first, str | PurePath) and len(held) == len(data)


def _spread(length: int, most: int) -> Sequence[int]:
    """Return at most `most` positions, evenly from the first to the last."""
    return (
        range(length) if length <= most else [n * (length - 1) // (most - 1) for n in range(most)]
    )


def _is_array(obj: Any) -> bool:
    kind = base_among(type(obj), _ARRAYS)
    if kind == "torch.Tensor":
        return str(obj.layout) == "torch.strided" and not (obj.is_meta or obj.is_nested)
    return kind not in (None, "numpy.memmap")


def _elements(array: Any, most: int) -> Any:
    flat = array.flat if hasattr(array, "flat") else array.reshape(-1)
    found = flat[list(_spread(len(flat), most))].tolist()
    return tuple(array.shape), [_mark(each, 1) for each in found]


def _mark(item: Any, depth: int = _DEEPEST) -> Any:
    """Return a small value with a stable repr that tells an item from most others."""
    if type(item) in _NUMBERS:
        return item
    if isinstance(item, str | bytes | PurePath):
        text = os.fspath(item)
        return len(text), text[:_TEXT_ENDS], text[-_TEXT_ENDS:]
    if base_among(type(item), _SHOWN_WHOLE):
        return str(item)
    if not depth:
        return None
    if _is_array(item):
        return _elements(item, _MOST_PARTS)
    parts = item if isinstance(item, list | tuple) else _fields_of(item)
    return [_mark(parts[at], depth - 1) for at in _spread(len(parts), _MOST_PARTS)]


def _fields_of(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return list(itertools.islice(dict.values(item), _MOST_PARTS))
    return [value for name, value in attributes(item).items() if not str(name).startswith("_")]
