"""What the machinery knows about each stage, built in or not."""

import functools
import inspect
import weakref
from collections.abc import Iterator
from typing import Any, Literal, Self, cast

from ... import Serializable
from ...introspection._parts import brief
from .._memory.encoding import PLAIN

Status = Literal["not started", "iterating", "restored"]


class Position:
    """The part of a `Cursor` that is saved. docs/format.md describes it."""

    epoch: int = -1
    next_epoch: int | None = None
    lap: int = 0
    yielded: int = 0
    has_begun: bool = False
    is_finished: bool = False
    is_armed: bool = False
    starts_afresh: bool = False
    origin: dict | None = None  # type: ignore[type-arg]  # it is checked with isinstance


class Cursor(Position):
    """A stage's position and live iterator, apart from its attributes, which are its own."""

    status: Status = "not started"
    #: The live iterator holds the same object.
    token: object = None
    #: The stage's own iterator, if it is a generator.
    generator: "weakref.ref[Any] | None" = None
    #: The live iterator, and the same where `fast_forward` or `next(pipe)` needs it kept.
    live: "weakref.ref[Any] | None" = None
    kept: Any = None
    #: In a tuple, a user's stage's own state for its next `__iter__`, and from before its first.
    pending: tuple[Any] | None = None
    initial: tuple[Any] | None = None
    #: The attributes of a user's stage that had iterators before its first pass.
    first_fields: dict[str, Any] | None = None
    #: What the stage's code could reach then.
    memory: Any = None
    #: Of a stage that was serialized, until it is used: how to undo its changes, and the changes.
    loaded_memory: tuple[dict[str, Any], dict[str, Any]] = {}, {}
    meter: Any = None
    #: What a built-in stage has taken from its inputs and not finished with. It is saved.
    unfinished: tuple[Any, ...] = ()
    #: An exception has left a user's stage, which may have held items that no state has.
    has_lost_items = False

    def __init__(self, arguments: dict[str, Any]) -> None:
        #: The constructor's. Each is a scalar, or a list that holds its description.
        self.arguments = arguments
        #: Told when an epoch is selected or a position is restored.
        self.listeners: weakref.WeakSet[Any] = weakref.WeakSet()

    @property
    def has_restored_position(self) -> bool:
        return self.status == "restored" and self.epoch >= 0

    def scalar_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if type(value) is not list}

    def invalidate(self) -> None:
        generator = None if self.generator is None else self.generator()
        self.token = self.generator = self.live = self.kept = None
        # Now, or its `finally` would run in the midst of the next pass.
        if generator is not None and not generator.gi_running:
            generator.close()


class Node(Serializable):
    """What the engine needs of a stage: a cursor beside its attributes. `Pipe` derives from it."""

    __slots__ = ("__dict__", "__weakref__", "_cursor")

    _cursor: Cursor
    _is_built_in = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Here, so that a stage need not call super().__init__().
        self = super().__new__(cls)
        object.__setattr__(self, "_cursor", Cursor(_described(cls, args, kwargs)))
        return self

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __repr__(self) -> str:
        shown = (
            f"{name}={value[0] if type(value) is list else brief(value)}"
            for name, value in self._cursor.arguments.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> Any:
        attributes, slots = cast(Any, super().__getstate__())
        del slots["_cursor"]  # the position travels apart, so that a stage's own methods keep it
        return (attributes, slots) if slots else attributes


def own_method(node: Any, name: str) -> Any:
    """The method as the stage wrote it, bound, or None if it has none."""
    function = getattr(getattr(type(node), name, None), "own", None)
    return function and function.__get__(node)


def is_replayed(node: Node) -> bool:
    return not node._is_built_in and own_method(node, "state_dict") is None


@functools.lru_cache(maxsize=256)
def _signature(initializer: Any) -> inspect.Signature:
    return inspect.signature(initializer)


def _described(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = _signature(cls.__init__).bind(None, *args, **kwargs)
    except TypeError:
        return {}  # it is being unpickled, or else `__init__` is about to complain
    bound.apply_defaults()
    arguments = dict(list(bound.arguments.items())[1:])
    for name, parameter in bound.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= arguments.pop(name, {})
        elif parameter.kind is parameter.VAR_POSITIONAL:
            arguments |= {f"{name}[{n}]": value for n, value in enumerate(arguments.pop(name, ()))}
    return {
        name: value if type(value) in PLAIN and value == value else [_description(value)]
        for name, value in arguments.items()
        if not _is_input(value)
    }


def _is_input(value: Any) -> bool:
    if type(value) in (tuple, list, dict) and len(value) < 100:
        return all(isinstance(item, Node) for item in value)
    return isinstance(value, Node)


def _description(value: Any) -> str:
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        return name
    is_brief = type(value).__module__ in ("builtins", "functools") or hasattr(value, "__fspath__")
    # The repr of a table or a model may take long.
    return brief(value) if is_brief else f"<{type(value).__name__}>"
