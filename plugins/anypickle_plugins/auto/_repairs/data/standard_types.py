"""Values of the standard library that pickle has no way, or no longer a way, to write."""

import ast
import contextlib
import functools
import itertools
import operator
import os
import pkgutil
import re
import struct
from typing import Any

import anypickle

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import customizes
from ..._private_apis import held_by

# Finding a match by scanning from the start is quadratic over all the matches of a long text.
_LONGEST_RESCAN = 10_000
_NO_GENERATOR: Any = list
_CONSTRUCTION = {"__new__", "__getnewargs__", "__getnewargs_ex__"}


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if issubclass(kind, tuple) and hasattr(kind, "_make") and _has_own_new(kind):
        return _reduce_named_tuple
    if issubclass(kind, functools.partial) and customizes(kind, "__new__", "__init__"):
        return _reduce_partial
    return _REDUCERS.get(kind)


def _has_own_new(kind: type) -> bool:
    """pickle passes the fields to `__new__`, which suits only the generated one."""
    owner = next(base for base in kind.__mro__ if vars(base).keys() & _CONSTRUCTION)
    return "__new__" in vars(owner) and vars(owner).keys().isdisjoint(_CONSTRUCTION - {"__new__"})


def _reduce_named_tuple(dump: DumpState, row: Any) -> Any:
    return tuple.__new__, (type(row), tuple(tuple.__iter__(row))), row.__getstate__()


def _reduce_partial(dump: DumpState, partial: Any) -> Any:
    return functools.partial.__new__, (type(partial), partial.func), partial.__reduce__()[2]


def _reduce_context_decorator(dump: DumpState, manager: Any) -> Any:
    """Until it is entered, a `@contextmanager` object can make its generator again."""
    if not hasattr(manager, "args"):
        return NotImplemented
    return type(manager), (manager.func, manager.args, manager.kwds)


def _reduce_environment(dump: DumpState, environment: Any) -> Any:
    """The receiver's own: a copy would not change its environment, and would leak ours."""
    return pkgutil.resolve_name, ("os:environ" if environment is os.environ else "os:environb",)


def _reduce_match(dump: DumpState, match: re.Match[Any]) -> Any:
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
    raise anypickle.DumpError(f"{match!r} no longer matches its text\nSend its groups instead.")


def _reduce_count(dump: DumpState, counter: Any) -> Any:
    numbers = held_by(counter)
    if len(numbers) < 2:  # small integers are kept in C, and only the repr shows them
        numbers = [ast.literal_eval(repr(counter).removeprefix("count"))]
    return itertools.count, tuple(numbers)


def _reduce_repeat(dump: DumpState, repeater: Any) -> Any:
    times = operator.length_hint(repeater, -1)
    item = held_by(repeater)[-1]
    return itertools.repeat, (item,) if times < 0 else (item, times)


_REDUCERS: dict[type, Reducer] = {
    type(contextlib.asynccontextmanager(_NO_GENERATOR)()): _reduce_context_decorator,
    type(contextlib.contextmanager(_NO_GENERATOR)()): _reduce_context_decorator,
    type(os.environ): _reduce_environment,
    re.Match: _reduce_match,
    itertools.count: _reduce_count,
    itertools.repeat: _reduce_repeat,
    struct.Struct: lambda dump, layout: (struct.Struct, (layout.format,)),
}
