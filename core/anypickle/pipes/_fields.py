"""The attributes of a replayed stage that its own iteration changes, such as a counter."""

import io
import random
import sys
from collections.abc import Iterator
from typing import Any

from ._errors import OneShotError
from ._node import SCALARS, Node

_ITERATOR = {"iterator": True}


def fields_of(node: Node) -> dict[str, Any]:
    """Its scalars, the states of its random generators, and which attributes are iterators."""
    fields = {}
    for name, value in vars(node).items():
        if type(value) in SCALARS:
            fields[name] = value
        elif (state := _generator_state(value)) is not None:
            fields[name] = {"generator": state}
        elif is_iterator(value) and not isinstance(value, io.IOBase):
            fields[name] = _ITERATOR
    return fields


def changed_among(fields: dict[str, Any], *others: dict[str, Any]) -> dict[str, Any]:
    """The rest is configuration, which a state must not impose on edited code."""
    return {
        name: value
        for name, value in fields.items()
        if value != _ITERATOR and any(other.get(name, other) != value for other in others)
    }


def set_fields(node: Node, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if type(value) is not dict:
            vars(node)[name] = value
        elif value != _ITERATOR and (generator := vars(node).get(name)) is not None:
            _set_generator_state(generator, value["generator"])


def is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, Node)


def was_born_with(node: Node, name: str) -> bool:
    first = node._cursor.first_fields
    return first is None or first.get(name) == _ITERATOR


def check_replayable(node: Node) -> None:
    for name, value in (node._cursor.first_fields or {}).items():
        if value == _ITERATOR:
            raise OneShotError(
                f"{node!r} cannot be resumed: its attribute {name!r} is a one-shot iterator, which "
                "cannot be replayed. Give it a list, or make the iterator in __iter__."
            )


def _generator_state(value: Any) -> Any:
    numpy_random, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if type(value) is random.Random:
        version, words, gauss = value.getstate()
        return [version, list(words), gauss]
    if numpy_random and isinstance(value, numpy_random.Generator):
        return _plain(value.bit_generator.state)
    if numpy_random and isinstance(value, numpy_random.RandomState):
        return _plain(value.get_state(legacy=False))
    return value.get_state().tolist() if torch and isinstance(value, torch.Generator) else None


def _plain(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _plain(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    elif isinstance(state, dict):
        generator.set_state(state)
    else:
        torch = sys.modules["torch"]
        generator.set_state(torch.tensor(state, dtype=torch.uint8))
