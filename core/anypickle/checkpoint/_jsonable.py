"""`jsonable`, which turns settings and metrics into what JSON can hold."""

import collections
import dataclasses
import datetime
import enum
import itertools
import json
import math
import os
import sys
from collections.abc import Mapping, MappingView, Sequence, Set
from typing import Any, cast

from .. import DumpError
from .._errors import summarize
from .._hooks.copying import as_hooks_leave
from .._hooks.once import RunOnce, once_in_force
from .._scope import call_with
from ..introspection._parts import brief
from ._arrays import as_plain_value, elements_of

_NUMBERS = (type(None), bool, int, float)


class NotJsonableError(DumpError, TypeError):
    pass


class TooLarge(Exception):
    """The text would be longer than was allowed."""


def jsonable(value: Any) -> Any:
    """`value` as dicts, lists, text, numbers, booleans and None. Anything else is a `DumpError`."""
    return to_json(value, "value")


def to_json(value: Any, name: str, most_bytes: int | None = None) -> Any:
    def convert() -> Any:
        if most_bytes is not None:
            _least_size(value, most_bytes, {})
        return _convert(value, name, set())

    try:
        return call_with(once_in_force, RunOnce.current(), convert)
    except RecursionError:
        raise _refusal(name, "it is nested too deeply") from None
    except ValueError as error:  # an integer with more digits than Python prints
        raise _refusal(name, summarize(error)) from error


def _least_size(value: Any, limit: int, known: dict[int, tuple[int, Any]]) -> int:
    """No JSON of it is shorter. It gives up at the limit, and looks at a shared part only once."""
    if id(value) in known:
        return known[id(value)][0]
    size, parts, value = 1, cast(Any, ()), as_hooks_leave(value)
    if isinstance(value, str | collections.UserString):
        size = len(value)
    elif elements := elements_of(value):
        size, parts = 2 * elements[0] - 2, elements[1]
        if size + size // 2 > limit:
            raise TooLarge
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    elif isinstance(value, Sequence | Set | MappingView | Mapping):
        if isinstance(value, bytes | bytearray | memoryview):
            return 0  # no list of items
        size = 2 * _length(value)  # the commas and spaces
        if size + size // 2 > limit:
            raise TooLarge
        if not type(value).__module__.startswith("omegaconf."):  # whose items can fail to resolve
            parts = itertools.chain(value, value.values()) if isinstance(value, Mapping) else value
    if parts:
        known[id(value)] = 0, value  # a cycle is for the conversion to report
        for part in parts:
            size += len(repr(part)) if type(part) in _NUMBERS else _least_size(part, limit, known)
            if size > limit:
                break
        known[id(value)] = size, value
    if size > limit:
        raise TooLarge
    return size


def _length(container: Any) -> int:
    try:
        return len(container)
    except OverflowError:
        return sys.maxsize


def _convert(value: Any, path: str, holders: set[int]) -> Any:
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else json.dumps(value)  # JSON has no such numbers
    if id(value) in holders:
        raise _refusal(path, "it contains itself")
    holders.add(id(value))
    try:
        return _convert_other(as_hooks_leave(value), path, holders)
    finally:
        holders.remove(id(value))


def _convert_other(value: Any, path: str, holders: set[int]) -> Any:
    try:
        simpler = _simplified(value)
    except Exception as error:  # such as an interpolation that does not resolve
        raise _refusal(path, summarize(error)) from error
    if simpler is not value:
        return _convert(simpler, path, holders)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
        return {name: _convert(getattr(value, name), f"{path}.{name}", holders) for name in names}
    if isinstance(value, Mapping):
        return _convert_mapping(value, path, holders)
    is_binary = isinstance(value, bytes | bytearray | memoryview)
    if is_binary or not isinstance(value, Sequence | Set | MappingView):
        raise _refusal(path, f"JSON has no form for an instance of {type(value).__name__}")
    held: Any = value
    items = [_convert(item, f"{path}[{index}]", holders) for index, item in enumerate(held)]
    if isinstance(value, Set) and not isinstance(value, MappingView):
        items.sort(key=lambda v: (0, v, "") if type(v) in (int, float) else (1, 0, str(v)))
    return items


def _convert_mapping(mapping: Mapping[Any, Any], path: str, holders: set[int]) -> dict[str, Any]:
    converted = {}
    for key, value in mapping.items():
        key_path = f"{path}.<key {brief(key)}>"
        name = _convert(key, key_path, holders)
        if isinstance(name, list | dict):
            raise _refusal(key_path, f"a {type(key).__name__} cannot be a key in JSON")
        name = name if isinstance(name, str) else json.dumps(name)
        if name in converted:
            raise _refusal(key_path, f"another key is {name!r} in JSON too")
        converted[name] = _convert(value, f"{path}[{brief(key)}]", holders)
    return converted


def _simplified(value: Any) -> Any:
    """One step closer to JSON, or else `value` itself."""
    omegaconf = sys.modules.get("omegaconf")
    if isinstance(value, enum.Enum):
        return value.value
    if (plain := as_plain_value(value)) is not value:
        return plain
    if omegaconf and omegaconf.OmegaConf.is_config(value):
        return omegaconf.OmegaConf.to_container(value, resolve=True)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | collections.UserString):
        return "".join(map(str, value))
    return next((kind(value) for kind in (int, float) if isinstance(value, kind)), value)


def _refusal(path: str, reason: str) -> NotJsonableError:
    return NotJsonableError(
        f"cannot make JSON of {path}: {reason}\n  Convert it, or save it as part of the object."
    )
