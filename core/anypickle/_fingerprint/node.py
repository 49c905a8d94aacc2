"""One object as a fingerprint sees it: a label, and the objects that it holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

#: These are written where they stand. So are texts and bytes that are not `LONG`.
NUMBERS = frozenset({type(None), bool, int, float, complex})
LONG = 1000


class Node:
    """`label` is made of scalars and tuples. `steps` are for paths, and by default positions.

    A value is immutable, so it does not matter whether two equal ones are one object.
    """

    __slots__ = (
        *("label", "parts", "steps", "is_value", "is_unordered", "is_definition", "is_in_code"),
        *("obj", "parent", "position", "reductions", "number", "token", "is_open"),
    )

    # The graph sets these.
    obj: Any
    parent: "Node | None"
    position: int
    #: How many results of `__reduce__` lie above it, which could go on for ever.
    reductions: int
    #: Unless it is a value, its place in the order in which objects are met.
    number: int | None
    #: What stands for it in the encoding of its holders.
    token: Any
    is_open: bool

    def __init__(
        self,
        label: Any,
        parts: Sequence[Any] = (),
        steps: Sequence[str] | Callable[[], Sequence[str]] | None = None,
        is_value: bool = False,
    ) -> None:
        self.label, self.parts, self.steps, self.is_value = label, parts, steps, is_value
        self.is_unordered = self.is_definition = self.is_open = False
        #: Whether the locks, threads and loggers below it count as their types.
        self.is_in_code = False
        self.token = self.number = None
        self.reductions = 0

    def step(self, position: int) -> str:
        if self.steps is None:
            return f".<member {position}>" if self.is_unordered else f"[{position}]"
        if callable(self.steps):
            self.steps = self.steps()
        return self.steps[position]


class AsValue:
    """Marks a part that only expresses an immutable object, and so has no identity to speak of."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj


def named(label: Any, parts: Mapping[str, Any], is_value: bool = False) -> Node:
    """A node whose parts are told apart by their steps, which therefore count."""
    steps = tuple(parts)
    return Node((label, steps), list(parts.values()), steps, is_value)


def is_atom(obj: Any) -> bool:
    kind = type(obj)
    return kind in NUMBERS or ((kind is str or kind is bytes) and len(obj) < LONG)
