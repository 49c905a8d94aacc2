"""A value that a function remembers, as data that JSON can hold, and back."""

import collections
import contextlib
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._base.errors import DumpError
from ..._fingerprint import fingerprint
from .arrays import generator_state, is_numpy_scalar, set_generator_state
from .node import SCALARS

LARGEST = 1000
ABSENT = object()
# A subclass comes before its base.
_KINDS = (collections.Counter, collections.OrderedDict, dict, collections.deque, list, set)
CONTAINERS: dict[str, Any] = {
    each.__name__: each for each in (*_KINDS, bytearray, tuple, frozenset)
}


class Slot(NamedTuple):
    value: Any
    #: None for a place that cannot be assigned, such as an argument of a partial.
    assign: Callable[[Any], None] | None


def is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def as_data(value: Any, is_thorough: bool) -> Any:
    """Of what is too large or of another kind, its length, and if `is_thorough` a digest."""
    if value is ABSENT:
        return {"absent": None}
    if (state := generator_state(value)) is not None:
        return {"generator": state}
    if type(value) is itertools.count:
        return {"count": repr(value)}
    with contextlib.suppress(OverflowError, TypeError, RecursionError):
        return _encoded(value, [LARGEST])
    outline = {"is": type(value).__name__, "length": 0}
    with contextlib.suppress(TypeError):  # as a tensor without dimensions raises
        outline["length"] = operator.length_hint(value)
    if isinstance(value, Iterator):
        return outline if outline["length"] else outline | {"digest": None}
    try:
        return outline | ({"digest": fingerprint(value)} if is_thorough else {})
    except DumpError:
        return outline | {"digest": None}


def is_unseen(data: Any) -> bool:
    """Whether its value can change and leave the data as it is."""
    return type(data) is dict and data.get("digest", "") is None


def _encoded(value: Any, room: list[int]) -> Any:
    if type(value) in SCALARS:
        return value
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if is_array(value) or is_numpy_scalar(value):
        if value.dtype.kind not in "biuf" or value.size > LARGEST:
            raise TypeError
        return {"array": value.tolist(), "dtype": value.dtype.str}
    kind = next((name for name, base in CONTAINERS.items() if isinstance(value, base)), None)
    if kind is None or ((is_subclass := type(value) is not CONTAINERS[kind]) and room[0] < LARGEST):
        raise TypeError
    room[0] -= len(value)
    if room[0] < 0:
        raise OverflowError
    parts = itertools.chain.from_iterable(value.items()) if isinstance(value, dict) else value
    encoded = [_encoded(part, room) for part in parts]
    data: dict[str, Any] = {kind: sorted(encoded, key=repr) if "set" in kind else encoded}
    data |= {"maxlen": value.maxlen} if kind == "deque" else {}
    return data | ({"is_subclass": True} if is_subclass else {})


def _decoded(data: Any) -> Any:
    if type(data) is not dict:
        return data
    if "array" in data:
        return sys.modules["numpy"].array(data["array"], data["dtype"])[()]
    if "bytes" in data or "absent" in data:
        return bytes.fromhex(data["bytes"]) if "bytes" in data else ABSENT
    if "count" in data:
        numbers = data["count"][6:-1].split(",")
        return itertools.count(*(float(n) if "." in n else int(n) for n in numbers))
    kind = next(name for name in CONTAINERS if name in data)
    parts = list(map(_decoded, data[kind]))
    if issubclass(CONTAINERS[kind], dict):
        return CONTAINERS[kind](dict(zip(parts[::2], parts[1::2], strict=True)))
    return collections.deque(parts, data["maxlen"]) if kind == "deque" else CONTAINERS[kind](parts)


def put(slot: Slot, data: Any) -> None:
    """If it can. In place where it can be, as something else may hold the object too."""
    present, marks = slot.value, data if type(data) is dict else {}
    if "generator" in marks and generator_state(present) is not None:
        set_generator_state(present, data["generator"])
    if "is" in marks or "generator" in marks:
        return
    value = _decoded(data)
    if isinstance(present, type(value)) and type(value) in (*_KINDS, bytearray):
        present.clear()
        if isinstance(value, dict):
            for key, each in value.items():
                present[key] = each
        else:
            (present.update if isinstance(value, set) else present.extend)(value)
    elif slot.assign is not None and "is_subclass" not in marks:
        slot.assign(value)
    elif is_array(present) and is_array(value) and present.shape == value.shape:
        present[...] = value
