"""Values of the standard library that pickle has no way, or no longer a way, to write."""

import ast
import gc
import itertools
import operator
import re
import struct
from typing import Any

import anypickle

from . import rebuild
from ._job import Job, Reducer

# Finding a match by scanning from the start is quadratic over all the matches of a long text.
_LONGEST_RESCAN = 10_000


def reducer_for(job: Job, kind: type) -> Reducer | None:
    return _REDUCERS.get(kind)


def _reduce_match(job: Job, match: re.Match[Any]) -> Any:
    """A match cannot be constructed, so find a search that gives the same one."""

    def is_same(other: re.Match[Any] | None) -> bool:
        return other is not None and (other.regs, other.lastindex) == (match.regs, match.lastindex)

    pattern, methods = match.re, (re.Pattern.match, re.Pattern.fullmatch, re.Pattern.search)
    for position in match.pos, match.start():
        arguments = pattern, match.string, position, match.endpos
        for method in methods:
            if is_same(method(*arguments)):
                return method, arguments
        if match.start() - position <= _LONGEST_RESCAN:
            for index, other in enumerate(re.Pattern.finditer(*arguments)):
                if is_same(other):
                    return rebuild.nth_match, (index, *arguments)
                if other.start() > match.start():
                    break
    raise anypickle.DumpError(f"{match!r} no longer matches its text. Send its groups instead.")


def _reduce_count(job: Job, counter: Any) -> Any:
    numbers = [part for part in gc.get_referents(counter) if part is not itertools.count]
    if len(numbers) < 2:  # small integers are kept in C, and only the repr shows them
        numbers = [ast.literal_eval(repr(counter).removeprefix("count"))]
    return itertools.count, tuple(numbers)


def _reduce_repeat(job: Job, repeater: Any) -> Any:
    times = operator.length_hint(repeater, -1)
    item = gc.get_referents(repeater)[-1]
    return itertools.repeat, (item,) if times < 0 else (item, times)


_REDUCERS: dict[type, Reducer] = {
    re.Match: _reduce_match,
    itertools.count: _reduce_count,
    itertools.repeat: _reduce_repeat,
    struct.Struct: lambda job, layout: (struct.Struct, (layout.format,)),
}
