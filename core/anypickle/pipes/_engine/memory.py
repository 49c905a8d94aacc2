"""What the function of a built-in stage remembers from item to item, such as a count.

It is found by reading the function's code, and saved as plain data with the stage's position.
"""

import collections
import dis
import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, TypeAlias

from ..._base.functions import attribute_chains, globals_used, instructions, names_in
from ..._base.parts import attributes
from ..._fingerprint.libraries import release_of, release_of_globals
from .arrays import generator_state
from .node import SCALARS, Node
from .remembered import ABSENT, CONTAINERS, Slot, as_data, is_array, is_unseen, put

#: By path, each value as plain data.
Memory: TypeAlias = dict[str, Any]

_MOST_HOLDERS = 200
_ADDING = {"append", "appendleft", "add", "extend"}
_OF_ANY_OBJECT = {"fit", "fit_transform", "partial_fit", "send", "step", "update"}
_CHANGING = {
    *(*_ADDING, *_OF_ANY_OBJECT, "clear", "discard", "insert", "pop", "popitem", "popleft"),
    *("remove", "reverse", "rotate", "setdefault", "sort", "subtract", "move_to_end", "__next__"),
}
_IMPLIED = ("__call__", "forward", "__getitem__", "__setitem__", "__contains__", "__missing__")
_COMPILED_METHODS = (BuiltinFunctionType, MethodWrapperType)


def memory_of(function: Any, is_quick: bool = False) -> Memory:
    """If `is_quick`, only of what the code is seen to change, and with no digest."""
    return {
        path: as_data(slot.value, is_sure and not is_quick)
        for path, (slot, is_sure) in _slots_of(function).items()
        if is_sure or not is_quick
    }


def differing(memory: Memory, other: Memory) -> Memory:
    return {path: value for path, value in memory.items() if repr(other.get(path)) != repr(value)}


def unseen_in(memory: Memory) -> Memory:
    return {path: value for path, value in memory.items() if is_unseen(value)}


def put_back(function: Any, memory: Memory) -> list[str]:
    """Returns the paths of what may differ, and is too large or of a kind that was not kept."""
    if not memory:
        return []
    slots = _slots_of(function)
    for path in differing(memory, memory_of(function)).keys() & slots.keys():
        put(slots[path][0], memory[path])
    now = memory_of(function)
    return sorted((differing(memory, now) | unseen_in(memory)).keys() & now.keys())


def _slots_of(function: Any) -> dict[str, tuple[Slot, bool]]:
    """Each with whether the code is seen to change it, and does not only get hold of it."""
    slots: dict[str, tuple[Slot, bool]] = {}
    pending: list[tuple[str, Any, Sequence[CodeType]]] = [("fn", function, ())]
    seen, every_code = {id(function)}, set[CodeType]()
    for path, holder, callers in itertools.islice(pending, _MOST_HOLDERS):  # which grows
        codes, variables = _look_into(holder, callers)
        every_code.update(codes)
        for name, slot, is_assigned in variables:
            value = slot.value
            is_sure = is_assigned or generator_state(value) is not None
            if (verdict := is_sure or _is_changed(value, name, codes)) is not None:
                slots[f"{path}.{name}"] = slot, verdict
            if id(value) not in seen and _may_remember(value):
                seen.add(id(value))
                pending.append((f"{path}.{name}", value, codes))
    uses = list(map(_tallied_and_read, every_code))
    tallies = {name for each, _ in uses for name in each}.difference(*(read for _, read in uses))
    return {path: slot for path, slot in slots.items() if path.rpartition(".")[2] not in tallies}


def _look_into(holder: Any, callers: Sequence[CodeType]) -> tuple[Sequence[CodeType], list[Any]]:
    """The code that acts on it, and each variable's name, slot and whether that code assigns it."""
    if isinstance(holder, functools.partial | MethodType):
        inner = holder.__func__ if isinstance(holder, MethodType) else holder.func
        codes = [inner.__code__] if _is_users(inner) else []
        given = [holder.__self__] if isinstance(holder, MethodType) else holder.args
        names = [*(codes[0].co_varnames if codes else ()), *map(str, range(len(given)))]
        named = [("<function>", inner), *zip(names, given, strict=False)]
        named += getattr(holder, "keywords", {}).items() if type(holder) is not MethodType else ()
        return codes, [(name, Slot(value, None), False) for name, value in named]
    if isinstance(holder, _COMPILED_METHODS):
        owner, method = holder.__self__, holder.__name__
        is_changing = method in _CHANGING - _ADDING or isinstance(owner, collections.defaultdict)
        return callers, [("self", Slot(owner, None), is_changing and not _is_module(owner))]
    if type(holder) in (list, tuple, dict):
        pairs = holder.items() if type(holder) is dict else enumerate(holder)
        return callers, [(str(key), Slot(value, None), False) for key, value in pairs]
    if type(holder) is collections.defaultdict:
        return callers, [("default_factory", Slot(holder.default_factory, None), False)]
    found = _variables_of(holder) if type(holder) is FunctionType else []
    methods = _methods_of(holder, callers)
    codes = [*callers, *(each.__code__ for each in methods if _is_users(each))]
    own = dict(vars(holder)) if isinstance(holder, type | FunctionType) else _attributes(holder)
    assigned = {name for code in codes for name in names_in(code, "STORE_ATTR")}
    for name in sorted(assigned | {name for name in own if not name.startswith("__")}):
        slot = Slot(own.get(name, ABSENT), functools.partial(_assign, holder, name))
        found.append((name, slot, name in assigned))
    others: list[Any] = [(each.__qualname__, each) for each in methods if each is not holder]
    others += [] if isinstance(holder, type | FunctionType) else [("__class__", type(holder))]
    return codes, found + [(name, Slot(each, None), False) for name, each in others]


def _assign(holder: Any, name: str, value: Any) -> None:
    base: Any = type if isinstance(holder, type) else object
    if value is ABSENT:
        base.__delattr__(holder, name)
    else:
        base.__setattr__(holder, name, value)


def _is_module(value: Any) -> bool:
    return issubclass(type(value), ModuleType)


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
            value = ABSENT
        found.append((name, Slot(value, functools.partial(setattr, cell, "cell_contents"))))
    for name, value in globals_used(function).items() if is_users else ():
        found.append((name, Slot(value, functools.partial(operator.setitem, namespace, name))))
    parameters = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
    found += ((k, Slot(v, None)) for k, v in (defaults | (function.__kwdefaults__ or {})).items())
    return [(name, slot, name in assigned) for name, slot in found]


def _methods_of(holder: Any, callers: Sequence[CodeType]) -> list[FunctionType]:
    """The user's that may run: `__call__`, those that the callers name, and those that these do."""
    if type(holder) is FunctionType:
        return [holder]
    kind = holder if isinstance(holder, type) else type(holder)
    members = collections.defaultdict(list)
    for name, member in (pair for base in kind.__mro__[:-1] for pair in vars(base).items()):
        if type(member) in (FunctionType, classmethod, staticmethod, property):
            members[name].append(getattr(member, "__func__", getattr(member, "fget", member)))
    names, found = [*_IMPLIED, *(name for code in callers for name in code.co_names)], []
    for name in names:  # which grows
        for method in filter(_is_users, members.pop(name, ())):
            found.append(method)
            names += names_in(method.__code__, "ATTR", "METHOD")
    return found


def _is_users(function: Any) -> bool:
    return type(function) is FunctionType and release_of_globals(function.__globals__) is None


def _may_remember(value: Any) -> bool:
    kind = type(value)
    if kind in SCALARS or issubclass(kind, ModuleType | Node) or value is ABSENT:
        return False
    if kind in (list, tuple, dict):
        held = value.values() if kind is dict else value
        return len(value) <= 20 and any(callable(v) or generator_state(v) is not None for v in held)
    if issubclass(kind, type):
        return not release_of(value.__module__)
    is_open = kind is collections.defaultdict or kind.__name__.endswith("Namespace")
    return is_open or callable(value) or not release_of(kind.__module__)


def _is_changed(value: Any, name: str, codes: Sequence[CodeType]) -> bool | None:
    """Whether the code changes it in place, or only may. None if it does not, or logs to it."""
    kind = type(value)
    if kind in SCALARS or issubclass(kind, tuple | frozenset | ModuleType | type | Node):
        return None
    uses = {after for code in codes for after in _what_follows(code, name)}
    if uses <= _ADDING:
        return None
    if isinstance(value, (*CONTAINERS.values(), Iterator)) or is_array(value):
        is_sure = uses & _CHANGING or ("" in uses and any(map(_changes_what_it_holds, codes)))
        is_file = hasattr(kind, "fileno") and not is_sure
        return None if is_file else bool(is_sure)
    is_in_place = uses & _OF_ANY_OBJECT or any(_is_in_place(kind, each) for each in uses)
    return True if is_in_place and release_of(kind.__module__) else None


def _is_in_place(kind: type, method: str) -> bool:
    """By torch's convention."""
    return method.endswith("_") and method[0] != "_" and callable(getattr(kind, method, None))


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
    return stores or not {"next", "shuffle", "heappush", "heappop", "insort"}.isdisjoint(
        code.co_names
    )


@functools.lru_cache(maxsize=4096)
def _tallied_and_read(code: CodeType) -> tuple[set[str], set[str]]:
    """A count that is only added to, as in `calls += 1`, has no bearing on the items."""
    steps = [(each, each.positions and each.positions[::2]) for each in dis.get_instructions(code)]
    statements = {at for each, at in steps if each.opname == "BINARY_OP" and "=" in each.argrepr}
    tallied, read = set[str](), set[str]()
    for each, at in steps:
        if "LOAD_" in each.opname and "CONST" not in each.opname:
            names = each.argval if type(each.argval) is tuple else [each.argval]
            (tallied if at in statements else read).update(names)
    for inner in (each for each in code.co_consts if type(each) is CodeType):
        more_tallied, more_read = _tallied_and_read(inner)
        tallied, read = tallied | more_tallied, read | more_read
    return tallied, read
