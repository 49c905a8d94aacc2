"""The short cut for values that need nothing of a `MessageWriter`.

A message each way would double the time of a tiny task.
"""

import pickle
from collections.abc import Container, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ... import Backend, PicklerBackend
from ..._backends.backend import links_of
from ...introspection import is_from_main
from ...toolkit import is_marked
from .._arrays import is_in_a_graph, is_moved_whole, is_torchs

_NUMBERS = frozenset({type(None), bool, int, float})
_CONTAINERS = (tuple, list, dict)
_MOST_PARTS, _LONGEST_TEXT = 64, 1 << 16


def leaves_basics(backend: Backend) -> bool:
    return bool(vars(type(links_of(backend)[0])).get("leaves_basics_to_pickle"))


def writers_of(backend: Backend, is_remote: bool) -> Sequence[Backend]:
    links = links_of(backend)
    return [link.for_remote_workers() for link in links] if is_remote else links


def sends_main_by_value(backend: Backend) -> bool:
    return any(link.sends_main_by_value() for link in links_of(backend))


def is_number(value: Any) -> bool:
    return type(value) in _NUMBERS


def is_basic(value: Any, also: Container[type] = (), levels: int = 4) -> bool:
    """Whether it is a small structure of scalars and of these types. It gives up early."""
    kind = type(value)
    if kind is str or kind is bytes:
        return len(value) < _LONGEST_TEXT
    if kind is not tuple and kind is not list and kind is not dict:
        return kind in _NUMBERS or (kind in also and _is_plain_tensor(value))
    if len(value) > _LONGEST_TEXT or not levels:
        return False
    parts = (*value, *value.values()) if kind is dict else value
    if _NUMBERS.issuperset(map(type, parts)):
        return True
    return len(parts) <= _MOST_PARTS and all(is_basic(part, also, levels - 1) for part in parts)


def _is_plain_tensor(value: Any) -> bool:
    return is_torchs(value) and not is_in_a_graph(value) and is_moved_whole(value)


def is_named(fn: Any, writers: Sequence[Backend]) -> bool:
    """Whether pickle writes this function as the backend would."""
    if type(fn) is FunctionType:
        if "<" in fn.__qualname__ or not _goes_by_name(fn, writers):
            return False
    elif type(fn) is not BuiltinFunctionType or type(fn.__self__) is not ModuleType:
        return False
    return leaves_basics(writers[0])


def pickle_if_basic(
    writers: Sequence[Backend], fn: Any, args: Any, kwargs: dict[str, Any]
) -> bytes | None:
    """Return a call as one pickle, if it has only a named function and basic values."""
    if not (is_named(fn, writers) and is_basic(args) and (not kwargs or is_basic(kwargs))):
        return None
    try:
        return pickle.dumps((fn, args, kwargs))
    except (pickle.PicklingError, AttributeError):  # its name leads to something else
        return None


def _goes_by_name(definition: Any, writers: Sequence[Backend]) -> bool:
    if is_marked(definition):
        return False
    if isinstance(writers[0], PicklerBackend) and writers[0].must_carry(definition):
        return False
    return not (is_from_main(definition) and any(link.sends_main_by_value() for link in writers))
