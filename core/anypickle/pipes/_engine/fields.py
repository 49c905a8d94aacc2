"""The attributes of a replayed stage that its own iteration changes, such as a counter."""

import collections
import copy
import io
from collections.abc import Iterator
from typing import Any

from ..._base.parts import attributes
from .arrays import generator_state, is_numpy_scalar, set_generator_state
from .errors import OneShotError
from .node import SCALARS, Node

# A field is a scalar, one of these three, or a dict with the key "generator" or "container".
_ITERATOR, _OTHER, _ABSENT = {"is": "iterator"}, {"is": "other"}, {"is": "absent"}
_CONTAINERS = (list, set, dict, collections.deque)
# Within a larger container, changes to the items are not noticed.
_LARGEST_SEARCHED = 1000


def own_attributes(node: Node) -> dict[str, Any]:
    named = {step[1:]: value for step, value in attributes(node) if step[1:].isidentifier()}
    return {name: value for name, value in named.items() if name not in ("_cursor", "__weakref__")}


def fields_of(node: Node) -> dict[str, Any]:
    return {name: _field(value) for name, value in own_attributes(node).items()}


def _field(value: Any) -> Any:
    if type(value) in SCALARS or is_numpy_scalar(value):
        return value
    if (state := generator_state(value)) is not None:
        return {"generator": state}
    if is_iterator(value):
        return _OTHER if isinstance(value, io.IOBase) else _ITERATOR
    if isinstance(value, (*_CONTAINERS, tuple)) and not _holds(value, Node | Iterator):
        return {"container": _copied(value)}
    return _OTHER


def _items(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _holds(container: Any, wanted: Any, levels: int = 3) -> bool:
    if any(issubclass(kind, wanted) for kind in set(map(type, _items(container)))):
        return True
    if not levels or len(container) > _LARGEST_SEARCHED:
        return False
    inner = (item for item in _items(container) if isinstance(item, (*_CONTAINERS, tuple)))
    return any(_holds(item, wanted, levels - 1) for item in inner)


def _copied(value: Any, levels: int = 3) -> Any:
    """The containers are new, and what is in them is the same, which makes comparing quick."""
    if not isinstance(value, _CONTAINERS) or not levels:
        return value
    result: Any = copy.copy(value)
    if len(value) <= _LARGEST_SEARCHED and not isinstance(value, set):
        for key in value if isinstance(value, dict) else range(len(value)):
            result[key] = _copied(value[key], levels - 1)
    return result


def changed_among(fields: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """The rest is configuration, which a state must not impose on edited code."""
    names = dict.fromkeys(name for each in (fields, *others) for name in each)
    return {
        name: fields.get(name, _ABSENT)
        for name in names
        if any(_differ(fields.get(name, _ABSENT), other.get(name, _ABSENT)) for other in others)
    }


def _differ(one: Any, other: Any) -> bool:
    try:
        return bool(one != other)
    except Exception:  # such as two arrays, which then are not the same ones
        return True


def set_fields(node: Node, fields: dict[str, Any]) -> None:
    present = own_attributes(node)
    for name, field in fields.items():
        if type(field) is not dict:
            object.__setattr__(node, name, field)
        elif "container" in field:
            object.__setattr__(
                node, name, _refilled(present.get(name), _copied(field["container"]))
            )
        elif "generator" in field and generator_state(present.get(name)) is not None:
            set_generator_state(present[name], field["generator"])
        elif field == _ABSENT and name in present and _field(present[name]) != _OTHER:
            object.__delattr__(node, name)


def _refilled(container: Any, contents: Any) -> Any:
    """In place where it can be, as something else may hold the container too."""
    if type(container) is not type(contents) or isinstance(contents, tuple):
        return contents
    container.clear()
    if isinstance(container, dict):
        for key, value in contents.items():
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(contents)
    return container


def is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, Node)


def made_by_iteration(node: Node) -> dict[str, list[Any]]:
    """The attributes with iterators that `__iter__` made, and that the next one makes anew."""
    first, found = node._cursor.first_fields, {}
    for name, value in own_attributes(node).items() if first is not None else ():
        is_small = type(value) in (*_CONTAINERS, tuple) and len(value) <= _LARGEST_SEARCHED
        iterators = list(filter(is_iterator, _items(value) if is_small else [value]))
        if iterators and all(_differ((first or {}).get(name), was) for was in (_ITERATOR, _OTHER)):
            found[name] = iterators
    return found


def check_replayable(node: Node) -> None:
    for name, value in (node._cursor.first_fields or {}).items():
        if not _differ(value, _ITERATOR):
            raise OneShotError(
                f"{node!r} cannot be resumed: its attribute {name!r} is a one-shot iterator, which "
                "cannot be replayed. Give it a list, or make the iterator in __iter__."
            )
