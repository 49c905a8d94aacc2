"""The stages that have no input: `source` and `lines`."""

import codecs
import contextlib
import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

from xxhash import xxh3_64_hexdigest

from .._engine.driving import skip_items
from .._engine.errors import OneShotError, StateError
from .._pipe import Pipe
from .base import Stage

Path = str | os.PathLike[str]

_COMPARED_BYTES = 256


def source(data: Any) -> Pipe[Any]:
    """A pipe of anything indexable, which resumes at once, or of any re-iterable."""
    return data if isinstance(data, Pipe) else Source(data)


def lines(
    *paths: Path | Iterable[Path], encoding: str = "utf-8", errors: str = "strict"
) -> Pipe[str]:
    """A pipe of the lines in text files, without their ends. It resumes by offset."""
    groups = ([path] if isinstance(path, str | bytes | os.PathLike) else path for path in paths)
    names = [os.fsdecode(path) for group in groups for path in group]
    if not names:
        raise ValueError("lines got no path")
    codecs.lookup(encoding)
    return Lines(names, encoding, errors)


class Source(Stage):
    _last: Any
    _fingerprint: str | None

    def __init__(self, data: Any) -> None:
        super().__init__()
        if isinstance(data, Iterator):
            raise _one_shot(data)
        if isinstance(data, set | frozenset):
            raise OneShotError("a set's order differs between processes. Pass sorted(data).")
        if hasattr(type(data), "iloc") and getattr(data, "ndim", 1) > 1:
            raise TypeError('a table iterates over its columns. Pass data.to_dict("records").')
        self.data, self.is_indexed = data, _is_indexable(data)
        if not self.is_indexed and not isinstance(data, Iterable):
            raise TypeError(
                f"source needs something to index or iterate, not {type(data).__name__}"
            )

    def __iter__(self) -> Iterator[Any]:
        data, position = self.data, self._cursor.yielded
        if not self.is_indexed:
            items = iter(data)
            if position and items is iter(data):
                raise _one_shot(data)
            if position:
                skip_items(self, items, position - 1)
                self._check_same(next(items, self))
            for self._last in items:
                self._fingerprint = None
                yield self._last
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

    def reset(self) -> None:
        self._last, self._fingerprint = self, None

    def state_dict(self) -> dict[str, Any]:
        return {"last": self._fingerprint or _fingerprint(self._last)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._fingerprint = state["last"]

    def _check_same(self, item: Any) -> None:
        if item is self or self._fingerprint not in (None, _fingerprint(item)):
            raise StateError(
                f"{self!r} cannot be resumed: read again, it does not give the same items. "
                "Shuffle with the pipe's own shuffle, not in its source."
            )

    def settings(self) -> dict[str, Any]:
        is_sized = self.is_indexed and hasattr(self.data, "__len__")
        text = repr(self.data) if type(self.data) is range else None
        return {"length": len(self) if is_sized else None} | ({"range": text} if text else {})


def _fingerprint(item: Any) -> str | None:
    """Only of what a later stage cannot have changed."""
    parts = item if type(item) is tuple else (item,)
    is_fixed = all(type(part) in (int, str, bytes) for part in parts)
    return xxh3_64_hexdigest(ascii(item).encode()) if is_fixed else None


def _is_indexable(data: Any) -> bool:
    if isinstance(data, Mapping) or hasattr(type(data), "iloc"):  # whose index is no position
        return False
    # torch's IterableDataset inherits a __getitem__ that only raises.
    for base in type(data).__mro__:
        if vars(base).keys() & {"__getitem__", "__iter__"}:
            return "__getitem__" in vars(base)
    return False


def _one_shot(data: Any) -> OneShotError:
    return OneShotError(
        f"this {type(data).__name__} is a one-shot iterator, so the pipe could neither repeat nor "
        "resume it. Pass a list, or an object whose __iter__ makes a new iterator."
    )


class Lines(Stage):
    def __init__(self, paths: list[str], encoding: str, errors: str) -> None:
        super().__init__()
        self.paths, self.encoding, self.errors = paths, encoding, errors

    def reset(self) -> None:
        self._number, self._offset = 0, 0
        self._digest: str | None = None
        self._file: IO[str] | None = None

    def __iter__(self) -> Iterator[str]:
        # A byte order mark is no part of the first line.
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        while self._number < len(self.paths):
            self._check_unchanged()
            with open(self.paths[self._number], encoding=encoding, errors=self.errors) as file:
                if self._offset:
                    file.seek(self._offset)
                self._file = file
                try:
                    # Not `for line in file`, which disables `tell`.
                    while line := file.readline():
                        yield line.removesuffix("\n")
                except UnicodeError as error:
                    reason = f"{error}. Give the encoding of {file.name!r} as encoding="
                    raise UnicodeError(reason) from error
                finally:
                    self._note_offset()
                    self._file = None
            self._number, self._offset, self._digest = self._number + 1, 0, None

    def state_dict(self) -> dict[str, Any]:
        self._note_offset()
        return {"file": self._number, "offset": self._offset, "digest": self._digest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._number, self._offset = operator.index(state["file"]), operator.index(state["offset"])
        self._digest = state["digest"]

    def settings(self) -> dict[str, Any]:
        return {"files": list(map(os.path.basename, self.paths)), "encoding": self.encoding}

    def _note_offset(self) -> None:
        if self._file is not None:
            self._digest = None
            with contextlib.suppress(OSError):  # it was deleted while open
                self._offset = self._file.tell()
                self._digest = self._digest_before_offset()

    def _digest_before_offset(self) -> str:
        end = self._offset % 2**64  # `tell` keeps the decoder's state in the higher bits
        with open(self.paths[self._number], "rb") as file:
            start = file.seek(max(0, end - _COMPARED_BYTES))
            return xxh3_64_hexdigest(file.read(end - start))

    def _check_unchanged(self) -> None:
        if self._digest is not None and self._digest != self._digest_before_offset():
            raise StateError(
                f"{self.paths[self._number]!r} has changed before the saved position, so its "
                "offset no longer leads to the next line"
            )
