"""The lines of a notebook's functions, in `linecache` for tracebacks and `inspect`."""

import contextlib
import functools
import inspect
import linecache
import re
import weakref
from types import CodeType
from typing import Any

from xxhash import xxh3_64_hexdigest

from anypickle.introspection import reachable
from anypickle.toolkit import without_comments

from .._private_apis import lines_typed_for
from .lock import exclusively

_STRING = re.compile(rb"""(["'])(?:\\.|(?!\1).)*\1""")
# A statement, since `inspect` reads on through blank lines into whatever is indented after them.
_GAP = "...  # not sent\n"


class _ReceivedLines(list[str]):
    """A cell of another process, with gaps between the definitions that came from it."""

    #: How many live code objects have lines here. The cell goes with the last.
    users = 0


def lines_of(code: CodeType) -> list[str] | None:
    """A definition's own lines, if a shell has registered the cell that it is from."""
    entry: Any = linecache.cache.get(code.co_filename, ())
    if len(entry) != 4 and not code.co_filename.startswith("<"):
        return None
    # All that `exec` compiles has this name. A cell, unlike a file, has no time of change.
    is_cell = len(entry) == 4 and entry[1] is None and code.co_filename != "<string>"
    cell = entry[2] if is_cell else lines_typed_for(code)
    first = code.co_firstlineno - 1
    if first >= len(cell) or not any(word in cell[first] for word in ("def", "lambda", "@")):
        return None
    lines = _bare_lines(cell, first, _last_line(code, tuple(cell)))
    return _without_other_strings(code, lines) if lines and code.co_name == "<lambda>" else lines


def _bare_lines(cell: list[str], start: int, end: int) -> list[str] | None:
    """Return a part of a cell without its comments, or None if these cannot be told apart."""
    # The part alone is tried if the cell has a shell's own syntax, or gaps.
    for lines, first in (cell, start), (cell[start:end], 0):
        text = without_comments("".join(line.removesuffix("\n") + "\n" for line in lines))
        if text is not None:
            return [f"{line}\n" for line in text.split("\n")[:-1][first : first + end - start]]
    return None


def _without_other_strings(code: CodeType, lines: list[str]) -> list[str]:
    """A lambda shares its lines with other code, whose strings may be secret. They get stars."""
    spans = [span for span in code.co_positions() if None not in span and any(span[2:])]
    first: Any = min(((line, column) for line, _, column, _ in spans), default=(0, 0))
    last: Any = max(((line, column) for _, line, _, column in spans), default=(0, 0))

    def masked(number: int, match: re.Match[bytes]) -> bytes:
        is_own = first <= (number, match.end()) and (number, match.start()) < last
        return match[0] if is_own else match[1] + b"*" * (len(match[0]) - 2) + match[1]

    return [  # columns count UTF-8 bytes
        _STRING.sub(functools.partial(masked, number), line.encode()).decode()
        for number, line in enumerate(lines, start=code.co_firstlineno)
    ]


@functools.lru_cache(maxsize=256)
def _last_line(code: CodeType, cell: tuple[str, ...]) -> int:
    last = max(end or 0 for _, end, *_ in code.co_positions())
    if code.co_name != "<lambda>":
        with contextlib.suppress(Exception):  # the cell has a shell's own syntax
            first = code.co_firstlineno - 1
            last = max(last, first + len(inspect.getblock(cell[first:])))
    return max(last, code.co_firstlineno)


@exclusively
def register_lines(code: CodeType, lines: list[str]) -> CodeType:
    """Returns the code, under another file name if this process has other lines under its own."""
    first = code.co_firstlineno - 1
    version = xxh3_64_hexdigest(ascii((first, lines)).encode())
    for name in code.co_filename, f"{code.co_filename} #{version}":
        entry = linecache.cache.get(name, (0, None, _ReceivedLines(), name))
        cell = entry[2] if len(entry) == 4 else []
        present = cell[first : first + len(lines)]
        is_own = type(cell) is not _ReceivedLines  # then it still has its comments
        if present == lines or (is_own and _bare_lines(cell, first, first + len(lines)) == lines):
            break
        is_free = all(old in (_GAP, new) for old, new in zip(present, lines, strict=False))
        if type(cell) is _ReceivedLines and is_free:
            cell += [_GAP] * (first - len(cell))
            cell[first : first + len(lines)] = lines
            linecache.cache[name] = sum(map(len, cell)), None, cell, name
            break
    code = code if name == code.co_filename else _renamed(code, name)
    if type(cell) is _ReceivedLines:
        for each in reachable([code], lambda c: (k for k in c.co_consts if type(k) is CodeType)):
            cell.users += 1
            weakref.finalize(each, _drop_user, name, cell).atexit = False
    return code


def _drop_user(name: str, cell: _ReceivedLines) -> None:
    cell.users -= 1
    if not cell.users and linecache.cache.get(name, ())[2:3] == (cell,):
        linecache.cache.pop(name, None)


def _renamed(code: CodeType, filename: str) -> CodeType:
    constants = (_renamed(c, filename) if type(c) is CodeType else c for c in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(constants))
