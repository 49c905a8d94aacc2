"""What a command hands back."""

import sys
from typing import Any, NamedTuple


class UsageError(Exception):
    """A user's mistake, which gets one line and no traceback."""


class Result(NamedTuple):
    ok: bool
    text: str
    facts: dict[str, Any]


def printable(text: str) -> str:
    """Messages quote the user's data, which may hold escape sequences for the terminal."""
    escaped = "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "ascii"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def one_line(text: str) -> str:
    """So that text from a file cannot pass for a line of ours."""
    return text.replace("\n", "\\n")


def table(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
