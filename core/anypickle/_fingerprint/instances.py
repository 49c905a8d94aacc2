"""Instances: by their class and by the state that they would be pickled with."""

import copyreg
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Any

from .._base.errors import DumpError
from .._base.parts import attribute_step, is_split_for_slots, live_parts, own_dict, padded
from .._base.state import state_reducer, unrouted
from .._private_apis.caches import INSTANCE_CACHES
from .libraries import release_of
from .node import AsValue, Node, is_atom, named
from .patches import COMPILED
from .warmed import is_only_warmed

MOST_UNCOUNTED = 1_000_000
_NEW = vars(copyreg)["__newobj__"]
_WAYS = ("__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")


def describe_instance(obj: Any, reducer: Callable[[Any], Any] | None = None) -> Node:
    """`reducer` is one that has been registered for its type."""
    kind = type(obj)
    reduce_ex: Any = _reduce_plain if _is_plain(kind) else unrouted(kind)
    if reducer is not None:
        reduce_ex = functools.partial(_reduce_with, reducer, reduce_ex)
    reduced = (state_reducer(kind, reduce_ex) or reduce_ex)(obj, 4)
    if isinstance(reduced, str):
        home = getattr(obj, "__module__", None) or kind.__module__
        if release := release_of(home):
            return Node(("global", home, reduced, release), is_value=True)
        return named(("global", reduced), {".__class__": kind, **fields_of(obj)})
    constructor, arguments, state, listed, pairs, setter = padded(reduced)
    parts: dict[str, Any] = {".__class__": kind}
    if constructor is not _NEW or arguments != (kind,):
        parts[".__reduce__()[0]"] = constructor
        parts |= {f".__reduce__()[1][{at}]": each for at, each in enumerate(arguments)}
    if state is None and reducer is None and _has_no_say(kind):
        parts |= fields_of(obj)  # which the way of its base would lose
    elif setter is None and (fields := _by_name(obj, state)) is not None:
        parts |= fields
    else:
        parts |= {".__getstate__()": state, ".__reduce__()[5]": setter}
    if listed is not None:
        parts[""] = _all_items(obj, listed)
    if pairs is not None:
        parts[".items()"] = _all_items(obj, pairs)
    if is_value := is_immutable(kind):
        is_librarys = bool(release_of(kind.__module__)) and not issubclass(kind, tuple)
        own = (k for k in parts if is_librarys or k.startswith(".__pydantic"))
        parts |= {k: AsValue(parts[k]) for k in own if type(parts[k]).__hash__ is None}
    node = named("instance", parts, is_value)
    if reduce_ex is not _reduce_plain:
        node.reductions, node.steps = 1, functools.partial(_steps_in_sight, obj, parts)
    return node


def fields_of(obj: Any) -> dict[str, Any]:
    """Its attributes by their steps, as the state hooks leave them."""
    reduce_ex = state_reducer(type(obj), _reduce_plain) or _reduce_plain
    state = padded(reduce_ex(obj, 4))[2]
    fields = _by_name(obj, state)
    return {".__getstate__()": state} if fields is None else fields


def has_own_way(kind: type) -> bool:
    """Whether the user's code says how it is pickled."""
    ways = (*_WAYS[:2], "__reduce_ex__")
    owners = (base for base in kind.__mro__[:-1] if not vars(base).keys().isdisjoint(ways))
    return any(not release_of(base.__module__) and _defines_a_way(base) for base in owners)


def is_immutable(kind: Any) -> bool:
    """A library's class that hashes by value is taken at its word, and the user's if frozen."""
    if kind.__hash__ is None or kind.__hash__ is object.__hash__:
        return False
    if issubclass(kind, tuple | str | bytes | int | float | frozenset):
        return True
    hasher = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    return bool(release_of(hasher.__module__)) or _is_frozen(kind)


def _is_frozen(kind: Any) -> bool:
    setter = getattr(kind.__setattr__, "__name__", "")
    return (
        getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
        or setter == "_frozen_setattrs"
        or bool(getattr(kind, "model_config", {}).get("frozen"))
    )


def _defines_a_way(base: type) -> bool:
    """The `__reduce_ex__` of a Serializable only stands in front of the one that it replaced."""
    members = (vars(base).get(name) for name in ("__reduce__", "__getstate__", "__reduce_ex__"))
    return any(each is not None and getattr(each, "replaced", True) for each in members)


def _has_no_say(kind: type) -> bool:
    return (kind is Counter or not release_of(kind.__module__)) and not has_own_way(kind)


def _is_plain(kind: Any) -> bool:
    """Then pickle is not asked, as it would leave a note in the class."""
    if kind.__reduce__ is not object.__reduce__ or kind.__getstate__ is not object.__getstate__:
        return False
    generic = getattr(sys.modules.get("typing"), "Generic", None)
    for base in kind.__mro__[:-1]:
        members = vars(base)
        is_compiled = base.__flags__ & COMPILED or type(members.get("__new__")) is type(len)
        if (is_compiled and base is not generic) or not members.keys().isdisjoint(_WAYS):
            return False
        if getattr(members.get("__reduce_ex__"), "replaced", "__reduce_ex__" in members):
            return False
    # A compiled class that does not say so has room for more than its attributes.
    room = sum(len(_slots_of(base)) for base in kind.__mro__) + 2
    return bool(kind.__basicsize__ <= object.__basicsize__ + 8 * room and not kind.__itemsize__)


def _slots_of(base: type) -> list[tuple[str, Any]]:
    members = vars(base).items() if "__slots__" in vars(base) else ()
    return [(name, each) for name, each in members if type(each) is MemberDescriptorType]


def _reduce_plain(obj: Any, protocol: int) -> tuple[Any, ...]:
    slots = {}
    for base in type(obj).__mro__[:-1]:
        for name, member in _slots_of(base):
            try:
                slots[name] = member.__get__(obj)
            except AttributeError:  # empty
                continue
    attributes = own_dict(obj) or None
    return _NEW, (type(obj),), (attributes, slots) if slots else attributes


def _reduce_with(reducer: Any, usual: Any, obj: Any, protocol: int) -> Any:
    reduced = reducer(obj)
    return usual(obj, protocol) if reduced is NotImplemented else reduced


def _by_name(obj: Any, state: Any) -> dict[str, Any] | None:
    """A state of attributes, by their steps and without caches. None for any other state."""
    halves = state if is_split_for_slots(obj, state) else (state,)
    if type(state) is dict and type(state.get("__dict__")) is dict:  # as in pydantic
        halves = state["__dict__"], {k: v for k, v in state.items() if k != "__dict__"}
    if not all(half is None or type(half) is dict for half in halves):
        return None
    fields = {name: value for half in halves for name, value in (half or {}).items()}
    if not all(type(name) is str for name in fields):
        return None
    caches: set[str] = set()
    for base in type(obj).__mro__[:-1]:
        members, is_users = vars(base), not release_of(base.__module__)
        if not is_users:
            package = str(base.__module__).partition(".")[0]
            for key in package, f"{package}.{base.__name__}":
                caches.update(INSTANCE_CACHES.get(key, ()))
        for name in fields.keys() & members.keys():
            is_cached = type(members[name]) is functools.cached_property
            if is_cached and (not is_users or is_only_warmed(members[name].func, fields, name)):
                caches.add(name)
    return {attribute_step(name): value for name, value in fields.items() if name not in caches}


def _all_items(obj: Any, iterator: Any) -> list[Any]:
    limit = MOST_UNCOUNTED + (len(obj) if hasattr(type(obj), "__len__") else 0)
    if len(items := list(itertools.islice(iterator, limit + 1))) > limit:
        raise DumpError(f"its __reduce__ gives over {limit:,} items\nGive it a __len__, or an end.")
    return items


def _steps_in_sight(obj: Any, parts: dict[str, Any]) -> list[str]:
    """A part of a reduction that the object also holds in plain sight gets that name."""
    in_sight = {
        id(each): step for step, each in reversed(list(live_parts(obj))) if not is_atom(each)
    }
    return [
        in_sight.get(id(each), step) if "__()" in step else step for step, each in parts.items()
    ]
