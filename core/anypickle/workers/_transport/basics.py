"""The short cut for values that the backend would write just as pickle does.

A message each way would double the time of a tiny task.
"""

import pickle
from collections.abc import Container, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ... import Backend, PicklerBackend
from ..._backends.backend import links_of
from ...toolkit import is_from_main, is_marked
from .._arrays import is_in_a_graph, is_torchs

_NUMBERS = frozenset({type(None), bool, int, float})
_MOST_PARTS, _LONGEST_TEXT = 64, 1 << 16


def leaves_basics(backend: Backend) -> bool:
    return bool(vars(type(links_of(backend)[0])).get("leaves_basics_to_pickle"))


def is_basic(value: Any, also: Container[type] = (), levels: int = 4) -> bool:
    """Whether it is a small structure of scalars and of these types. It gives up early."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) < _LONGEST_TEXT
    if kind is not tuple and kind is not list and kind is not dict:
        return kind in _NUMBERS or (kind in also and is_torchs(value) and not is_in_a_graph(value))
    if len(value) > _LONGEST_TEXT or not levels:
        return False
    parts = (*value, *value.values()) if kind is dict else value
    if _NUMBERS.issuperset(map(type, parts)):
        return True
    return len(parts) <= _MOST_PARTS and all(is_basic(part, also, levels - 1) for part in parts)


def pickle_if_basic(
    writers: Sequence[Backend], fn: Any, args: Any, kwargs: dict[str, Any]
) -> bytes | None:
    """The call as a plain pickle, if that is what the first writer would make of it."""
    if type(fn) is FunctionType:
        if "<" in fn.__qualname__ or is_marked(fn):
            return None
        if isinstance(writers[0], PicklerBackend) and writers[0].must_carry(fn):
            return None
        if is_from_main(fn) and any(link.sends_main_by_value() for link in writers):
            return None
    elif type(fn) is not BuiltinFunctionType or type(fn.__self__) is not ModuleType:
        return None
    if not (leaves_basics(writers[0]) and is_basic(args) and (not kwargs or is_basic(kwargs))):
        return None
    try:
        return pickle.dumps((fn, args, kwargs))
    except (pickle.PicklingError, AttributeError):  # its name leads to something else
        return None
