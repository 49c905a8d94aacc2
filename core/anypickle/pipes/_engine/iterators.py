"""The iterators in the attributes of a user's stage, which no state can hold."""

import collections
import io
from collections.abc import Iterator
from typing import Any

from ...introspection import attributes
from .._errors import OneShotError
from .node import Node

# Format 1 described each attribute, and these are the two descriptions that are still needed.
_ITERATOR, _OTHER = {"is": "iterator"}, {"is": "other"}


def iterators_in(node: Node) -> dict[str, list[Any]]:
    """Return by name the iterators that each attribute is, or has as its items."""
    found = {}
    for name, value in attributes(node).items():
        is_container = type(value) in (list, tuple, set, dict, collections.deque)
        held = (value.values() if type(value) is dict else value) if is_container else [value]
        kinds = {
            k for k in {*map(type, held)} if issubclass(k, Iterator) and not issubclass(k, Node)
        }
        if kinds:
            found[name] = [each for each in held if type(each) in kinds]
    return found


def first_fields_of(node: Node) -> dict[str, Any]:
    """Return, before a stage's first pass, the attributes in which it was given iterators."""
    own = attributes(node)
    return {
        name: _ITERATOR if own[name] is found[0] and not isinstance(found[0], io.IOBase) else _OTHER
        for name, found in iterators_in(node).items()
    }


def made_by_iteration(node: Node) -> dict[str, list[Any]]:
    """Return the attributes with iterators that `__iter__` made, and that the next makes anew."""
    if (first := node._cursor.first_fields) is None:
        return {}
    given = {name for name, field in first.items() if _kind_of(field)}
    return {name: found for name, found in iterators_in(node).items() if name not in given}


def check_replayable(node: Node) -> None:
    for name, field in (node._cursor.first_fields or {}).items():
        if _kind_of(field) == "iterator":
            raise OneShotError(
                f"{node!r} cannot be resumed: its attribute {name!r} is a one-shot iterator, which "
                "cannot be replayed. Give it a list, or make the iterator in __iter__."
            )


def _kind_of(field: Any) -> Any:
    return type(field) is dict and field.get("is")
