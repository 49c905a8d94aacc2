"""The short cut for values that need nothing of a `MessageWriter`.

A message each way would double the time of a tiny task.
"""

import copyreg
import gc
import pickle
from collections.abc import Container, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ... import Backend, PicklerBackend
from ..._backends.backend import links_of
from ..._backends.payload import DEFAULT_PROTOCOL, frame
from ..._base.state import is_customized
from ..._carrying.own_ways import own_ways
from ..._private_apis.pools import multiprocessing_types
from ...toolkit import is_from_main, is_importable, is_marked
from .._arrays import is_in_a_graph, is_moved_whole, is_torchs

_COMPILED = 1 << 8
_NUMBERS = frozenset({type(None), bool, int, float})
_CONTAINERS = (tuple, list, dict)
_MOST_PARTS, _LONGEST_TEXT, _RECORD_LEVELS = 64, 1 << 16, 10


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
    """The call as one pickle, if it has only a named function, basic values and records."""
    if not is_named(fn, writers):
        return None
    if not (is_basic(args) and (not kwargs or is_basic(kwargs))):
        is_simple = are_records((args, kwargs), writers)
        return write_records((fn, args, kwargs), writers[0]) if is_simple else None
    try:
        return pickle.dumps((fn, args, kwargs))
    except (pickle.PicklingError, AttributeError):  # its name leads to something else
        return None


def are_records(value: Any, writers: Sequence[Backend], callers: Container[type] = ()) -> bool:
    """Whether it is small, and basic but for instances of named classes with no code for pickling.

    `callers` are the classes that must not go by name.
    """
    level, kinds = [value], set()
    for _ in range(_RECORD_LEVELS):
        inner = [part for part in level if not (type(part) in _NUMBERS or _is_short_text(part))]
        if not inner:
            return not is_customized()
        for part in inner:
            if (kind := type(part)) in _CONTAINERS:
                if len(part) > _MOST_PARTS:
                    return False
            elif not (id(kind) in kinds or (_is_record(kind, writers) and kind not in callers)):
                return False
            kinds.add(id(kind))
        level = [part for part in gc.get_referents(*inner) if id(part) not in kinds]
        if len(level) > _MOST_PARTS:
            return False
    return False


def _is_short_text(value: Any) -> bool:
    return (type(value) is str or type(value) is bytes) and len(value) < _LONGEST_TEXT


def _is_record(kind: Any, writers: Sequence[Backend]) -> bool:
    is_hashable = bool(type(kind).__hash__)  # a metaclass can prevent that
    if not is_hashable or kind.__reduce_ex__ is not object.__reduce_ex__:
        return False
    if any(base.__flags__ & _COMPILED for base in kind.__mro__[:-1]) or own_ways(kind):
        return False
    if kind in copyreg.dispatch_table or kind in multiprocessing_types():
        return False
    return is_importable(kind) and _goes_by_name(kind, writers)


def _goes_by_name(definition: Any, writers: Sequence[Backend]) -> bool:
    if is_marked(definition):
        return False
    if isinstance(writers[0], PicklerBackend) and writers[0].must_carry(definition):
        return False
    return not (is_from_main(definition) and any(link.sends_main_by_value() for link in writers))


def write_records(value: Any, writer: Backend) -> bytes | None:
    """A payload. After None, a message will say what is wrong, and no code will have run twice."""
    try:
        chunks, has_bytecode = writer._write(value, DEFAULT_PROTOCOL, None)
    except Exception:
        return None
    return None if has_bytecode else b"".join(frame(writer, DEFAULT_PROTOCOL, chunks, False))
