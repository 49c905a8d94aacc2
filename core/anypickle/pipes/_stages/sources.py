"""`source`, the stage that reads data in memory or a dataset."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from types import FunctionType, MethodType
from typing import Any

from xxhash import xxh3_64_hexdigest

from ...introspection import annotations_of
from .._engine.driving import skip_items
from .._engine.state import ITEMS
from .._errors import OneShotError, StateError
from .._pipe import Pipe
from .base import Stage
from .sampling import Sample

_FIXED, _MOST_MARKS = {int, str, bytes}, 16
_COLUMN = re.compile(r"(col(umn)?|field)s?(_?names?)?")
# By a method that only a table has, the call that gives its rows.
_TABLES = {
    "iloc": 'to_dict("records")',
    "drop_columns": "to_pylist()",
    "iter_rows": "to_dicts()",
    "toLocalIterator": "collect()",
}


def source(data: Any) -> Pipe[Any]:
    """A pipe of anything indexable, which resumes at once, or of any re-iterable."""
    return data if isinstance(data, Pipe) else Source(data)


class Source(Stage):
    _last: Any
    _fingerprint: str | None

    def __init__(self, data: Any) -> None:
        super().__init__()
        if isinstance(data, Iterator):
            raise _one_shot(data)
        if isinstance(data, set | frozenset):
            raise OneShotError("a set's order differs between processes. Pass sorted(data).")
        for method, rows in _TABLES.items():
            if hasattr(type(data), method) and getattr(data, "ndim", 2) > 1:
                raise TypeError(f"a table gives its columns, not its rows. Pass data.{rows}.")
        self.data, self.is_indexed = data, _is_indexable(data)
        if not self.is_indexed and not isinstance(data, Iterable):
            raise TypeError(
                f"source needs something to index or iterate, not {type(data).__name__}. "
                "An index must be the number of a row."
            )

    def __iter__(self) -> Iterator[Any]:
        data, position = self.data, self._cursor.yielded
        self._sample.begin_pass(data)
        if not self.is_indexed:
            items = iter(data)
            if position and items is iter(data):
                raise _one_shot(data)
            if position:
                skip_items(self, items, position - 1)
                self._check_same(next(items, self))
            for item in items:
                self._last, self._fingerprint = _marks_of(item), None
                yield item
        elif hasattr(data, "__len__"):
            if position > len(data):
                raise StateError(f"cannot go to item {position:,}: the source has {len(data):,}")
            for index in range(position, len(data)):
                yield data[index]
        else:
            for index in itertools.count(position):
                try:
                    item = data[index]
                except IndexError:
                    return
                yield item

    def __len__(self) -> int:
        return len(self.data)

    @property
    def _sample(self) -> Sample:
        sample: Sample = vars(self).setdefault("_known", Sample())
        return sample

    def function(self) -> Any:
        getter = getattr(self.data, "__getitem__", None) if self.is_indexed else None
        return getter if type(getter) is MethodType else None

    def reset(self) -> None:
        self._last, self._fingerprint = None, None

    def state_dict(self) -> dict[str, Any]:
        return {"last": self._fingerprint or _fingerprint(self._last)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._fingerprint = state["last"]

    def _check_same(self, item: Any) -> None:
        if item is self or self._fingerprint not in (None, _fingerprint(_marks_of(item))):
            raise StateError(
                f"{self!r} cannot be resumed: read again, it does not give the same items. "
                "Shuffle with the pipe's own shuffle, not in its source."
            )

    def settings(self) -> dict[str, Any]:
        is_sized = self.is_indexed and hasattr(self.data, "__len__")
        text = repr(self.data) if type(self.data) is range else None
        found = {"range": text, ITEMS: self._sample.digest(self.data)}
        return {"length": len(self) if is_sized else None} | {k: v for k, v in found.items() if v}


def _marks_of(item: Any) -> Any:
    """What tells it from other items, taken before a later stage can change it. None if nothing."""
    kind = type(item)
    if kind in _FIXED or (kind is tuple and _FIXED.issuperset(map(type, item))):
        return item
    parts = item.values() if kind is dict else item if kind is list or kind is tuple else [item]
    parts = list(itertools.islice(parts, _MOST_MARKS))
    if marks := [part for part in parts if type(part) in _FIXED]:
        return marks
    # Floats are left out, as a dataset may add noise to them on purpose.
    arrays = (part for part in parts if str(getattr(part, "dtype", "")).endswith("int64"))
    rows = (part[:_MOST_MARKS] for part in parts if type(part) is list)
    marks = [part.reshape(-1)[:_MOST_MARKS].tolist() for part in arrays if hasattr(part, "reshape")]
    marks += [row for row in rows if _FIXED.issuperset(map(type, row))]
    return marks or [os.fspath(part) for part in parts if isinstance(part, os.PathLike)] or None


def _fingerprint(marks: Any) -> str | None:
    return None if marks is None else xxh3_64_hexdigest(ascii(marks).encode())


def _is_indexable(data: Any) -> bool:
    if isinstance(data, Mapping) or hasattr(type(data), "iloc"):  # whose index is no position
        return False
    # torch's IterableDataset inherits a __getitem__ that only raises.
    for base in type(data).__mro__:
        if "__getitem__" in vars(base):
            is_a_stream = hasattr(type(data), "__iter__") and not hasattr(type(data), "__len__")
            return not is_a_stream and not _takes_columns(vars(base)["__getitem__"])
        if "__iter__" in vars(base):
            return False
    return False


def _takes_columns(getter: Any) -> bool:
    code = getter.__code__ if type(getter) is FunctionType else None
    name = code.co_varnames[1] if code and code.co_argcount > 1 else ""
    hint = annotations_of(getter).get(name) if name else None
    return hint in (str, "str") or bool(_COLUMN.fullmatch(name))


def _one_shot(data: Any) -> OneShotError:
    return OneShotError(
        f"this {type(data).__name__} is a one-shot iterator, so the pipe could neither repeat nor "
        "resume it. Pass a list, or an object whose __iter__ makes a new iterator."
    )
