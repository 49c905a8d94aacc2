"""What the function of a built-in stage remembers from item to item, such as a count.

It is found by reading the function's code, and saved as plain data with the stage's position.
"""

import collections
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

from ..._base.functions import attribute_chains, globals_used, instructions, names_in
from ..._base.parts import attributes
from ..._fingerprint.libraries import release_of, release_of_globals
from .arrays import generator_state, is_numpy_scalar, set_generator_state
from .node import SCALARS, Node

#: By path, each value as plain data.
Memory: TypeAlias = dict[str, Any]

LARGEST = 1000
_MOST_HOLDERS = 200
_CONTAINERS = {
    each.__name__: each for each in (list, tuple, set, frozenset, dict, collections.deque)
}
_ADDING = {"append", "appendleft", "add", "extend"}
_CHANGING = _ADDING | {
    *("clear", "discard", "insert", "pop", "popitem", "popleft", "remove", "reverse", "rotate"),
    *("setdefault", "sort", "subtract", "update", "move_to_end", "next", "shuffle"),
}
_ABSENT = object()


class _Slot(NamedTuple):
    value: Any
    #: None for a place that cannot be assigned, such as an argument of a partial.
    assign: Callable[[Any], None] | None


def memory_of(function: Any) -> Memory:
    return {path: _as_data(slot.value) for path, slot in _slots_of(function).items()}


def differing(memory: Memory, other: Memory) -> Memory:
    return {path: value for path, value in memory.items() if repr(other.get(path)) != repr(value)}


def put_back(function: Any, memory: Memory) -> list[str]:
    """Returns the paths of what differs, and is too large or of a kind that was not kept."""
    slots, left = _slots_of(function) if memory else {}, []
    for path in memory.keys() & slots.keys():
        if repr(_as_data(slots[path].value)) != repr(memory[path]) and not _put(
            slots[path], memory[path]
        ):
            left.append(path)
    return sorted(left)


def _slots_of(function: Any) -> dict[str, _Slot]:
    slots: dict[str, _Slot] = {}
    pending: list[tuple[str, Any, Sequence[CodeType]]] = [("fn", function, ())]
    seen = {id(function)}
    for path, holder, callers in itertools.islice(pending, _MOST_HOLDERS):  # which grows
        codes, variables = _look_into(holder, callers)
        for name, slot, is_assigned in variables:
            value = slot.value
            if is_assigned or generator_state(value) is not None or _is_changed(value, name, codes):
                slots[f"{path}.{name}"] = slot
            if id(value) not in seen and _may_remember(value):
                seen.add(id(value))
                pending.append((f"{path}.{name}", value, codes))
    return slots


def _look_into(holder: Any, callers: Sequence[CodeType]) -> tuple[Sequence[CodeType], list[Any]]:
    """The code that acts on it, and each variable's name, slot and whether that code assigns it."""
    if isinstance(holder, functools.partial | MethodType):
        inner = holder.__func__ if isinstance(holder, MethodType) else holder.func
        codes = [inner.__code__] if _is_users(inner) else []
        given = [holder.__self__] if isinstance(holder, MethodType) else holder.args
        names = [*(codes[0].co_varnames if codes else ()), *map(str, range(len(given)))]
        named = [("<function>", inner), *zip(names, given, strict=False)]
        named += getattr(holder, "keywords", {}).items() if type(holder) is not MethodType else ()
        return codes, [(name, _Slot(value, None), False) for name, value in named]
    if type(holder) in (list, tuple, dict):
        pairs = holder.items() if type(holder) is dict else enumerate(holder)
        return callers, [(str(key), _Slot(value, None), False) for key, value in pairs]
    found = _variables_of(holder) if type(holder) is FunctionType else []
    methods = _methods_of(holder, callers)
    codes = [*callers, *(each.__code__ for each in methods if _is_users(each))]
    own = dict(vars(holder)) if isinstance(holder, type | FunctionType) else _attributes(holder)
    assigned = {name for code in codes for name in names_in(code, "STORE_ATTR")}
    for name in sorted(assigned | {name for name in own if not name.startswith("__")}):
        value = own.get(name, vars(type(holder)).get(name, _ABSENT))
        setter: Any = setattr if isinstance(holder, type) else object.__setattr__
        found.append(
            (name, _Slot(value, functools.partial(setter, holder, name)), name in assigned)
        )
    others = [each for each in methods if each is not holder]
    return codes, found + [(each.__name__, _Slot(each, None), False) for each in others]


def _attributes(obj: Any) -> dict[str, Any]:
    return {step[1:]: value for step, value in attributes(obj) if step[1:].isidentifier()}


def _variables_of(function: FunctionType) -> list[Any]:
    code, namespace = function.__code__, function.__globals__
    is_users, found = _is_users(function), []
    assigned = names_in(code, "STORE_DEREF", "STORE_GLOBAL") if is_users else ()
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            value = cell.cell_contents
        except ValueError:
            value = _ABSENT
        found.append((name, _Slot(value, functools.partial(setattr, cell, "cell_contents"))))
    for name, value in globals_used(function).items() if is_users else ():
        found.append((name, _Slot(value, functools.partial(operator.setitem, namespace, name))))
    parameters = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
    found += ((k, _Slot(v, None)) for k, v in (defaults | (function.__kwdefaults__ or {})).items())
    return [(name, slot, name in assigned) for name, slot in found]


def _methods_of(holder: Any, callers: Sequence[CodeType]) -> list[FunctionType]:
    """The user's that may run: `__call__`, those that the callers name, and those that these do."""
    if type(holder) is FunctionType:
        return [holder]
    kind = holder if isinstance(holder, type) else type(holder)
    members = {
        k: getattr(v, "__func__", v)
        for base in kind.__mro__[-2::-1]
        for k, v in vars(base).items()
        if type(v) in (FunctionType, classmethod, staticmethod)
    }
    names, found = ["__call__", "forward", *(n for code in callers for n in code.co_names)], []
    for name in names:  # which grows
        if _is_users(method := members.pop(name, None)):
            found.append(method)
            names += names_in(method.__code__, "ATTR", "METHOD")
    return found


def _is_users(function: Any) -> bool:
    return type(function) is FunctionType and release_of_globals(function.__globals__) is None


def _may_remember(value: Any) -> bool:
    kind = type(value)
    if kind in SCALARS or issubclass(kind, ModuleType | Node) or value is _ABSENT:
        return False
    if kind in (list, tuple, dict):
        held = value.values() if kind is dict else value
        return len(value) <= 20 and any(map(callable, held))
    if issubclass(kind, type):
        return not release_of(value.__module__)
    return callable(value) or kind.__name__ == "SimpleNamespace" or not release_of(kind.__module__)


def _is_changed(value: Any, name: str, codes: Sequence[CodeType]) -> bool:
    """Whether the code may change it in place. A log that is only added to is no state."""
    if not isinstance(value, (*_CONTAINERS.values(), Iterator)) and not _is_array(value):
        return False
    uses = {after for code in codes for after in _what_follows(code, name)}
    if uses <= _ADDING or isinstance(value, tuple | frozenset):
        return False
    return bool(uses & _CHANGING) or ("" in uses and any(map(_changes_what_it_holds, codes)))


@functools.lru_cache(maxsize=4096)
def _what_follows(code: CodeType, name: str) -> set[str]:
    chains = ((*chain, "") for chain in attribute_chains(code))
    return {after for chain in chains for each, after in itertools.pairwise(chain) if each == name}


@functools.lru_cache(maxsize=4096)
def _changes_what_it_holds(code: CodeType) -> bool:
    stores = any(
        step[0].endswith(("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"))
        for step in instructions(code)
    )
    return stores or not {"next", "shuffle", "heappush", "heappop", "append", "add"}.isdisjoint(
        code.co_names
    )


def _is_array(value: Any) -> bool:
    return type(value) is getattr(sys.modules.get("numpy"), "ndarray", None)


def _as_data(value: Any) -> Any:
    """What JSON can hold. Of what is too large or of another kind, only enough to see a change."""
    if value is _ABSENT:
        return {"is": "absent"}
    if (state := generator_state(value)) is not None:
        return {"generator": state}
    if type(value) is itertools.count:
        return {"count": repr(value)}
    try:
        return _encoded(value, [LARGEST])
    except (OverflowError, TypeError, RecursionError):
        return {"is": type(value).__name__, "length": operator.length_hint(value)}


def _encoded(value: Any, room: list[int]) -> Any:
    if type(value) in SCALARS:
        return value
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if (
        (_is_array(value) or is_numpy_scalar(value))
        and value.dtype.kind in "biuf"
        and value.size <= LARGEST
    ):
        return {"array": value.tolist(), "dtype": value.dtype.str}
    kind = next((name for name, base in _CONTAINERS.items() if isinstance(value, base)), None)
    if kind is None or (room[0] < LARGEST and type(value) is not _CONTAINERS[kind]):
        raise TypeError
    room[0] -= len(value)
    if room[0] < 0:
        raise OverflowError
    parts = itertools.chain.from_iterable(value.items()) if kind == "dict" else value
    encoded = [_encoded(part, room) for part in parts]
    return {kind: sorted(encoded, key=repr) if "set" in kind else encoded}


def _decoded(data: Any) -> Any:
    if type(data) is not dict:
        return data
    if "array" in data:
        return sys.modules["numpy"].array(data["array"], data["dtype"])[()]
    ((kind, content),) = data.items()
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "count":
        return itertools.count(
            *(float(n) if "." in n else int(n) for n in content[6:-1].split(","))
        )
    parts = list(map(_decoded, content))
    return (
        dict(zip(parts[::2], parts[1::2], strict=True))
        if kind == "dict"
        else _CONTAINERS[kind](parts)
    )


def _put(slot: _Slot, data: Any) -> bool:
    """In place where it can be, as something else may hold the object too."""
    present = slot.value
    if type(data) is dict and "is" in data:
        return False
    if type(data) is dict and "generator" in data:
        if is_there := generator_state(present) is not None:
            set_generator_state(present, data["generator"])
        return is_there
    value = _decoded(data)
    if isinstance(present, type(value)) and type(value) in (list, set, dict, collections.deque):
        present.clear()
        if isinstance(value, dict):
            for key, each in value.items():
                present[key] = each
        else:
            (present.update if isinstance(value, set) else present.extend)(value)
    elif slot.assign is not None:
        slot.assign(value)
    elif _is_array(present) and present.shape == value.shape:
        present[...] = value
    else:
        return False
    return True
