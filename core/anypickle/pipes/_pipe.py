"""`Pipe`, the base of all stages, and `functional`, which adds a method to it."""

import keyword
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from types import MethodType
from typing import Any, Generic, TypeVar

from ._engine import records
from ._engine.graph import is_traversing
from ._engine.iterators import made_by_iteration
from ._engine.node import Cursor, Node, Status
from ._engine.passes import iterate, step
from ._engine.state import restore, select_epoch, state_of

Item = TypeVar("Item", covariant=True)
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)

_MANAGED: dict[str, Callable[..., Any]] = {
    "__iter__": iterate,
    "__next__": step,
    "state_dict": state_of,
    "load_state_dict": restore,
}


class Managed:
    """A stage's own `__iter__` or `state_dict`, wrapped so that callers get the whole pipe's."""

    def __init__(self, name: str, own: Any) -> None:
        self.name, self.own = name, own

    def __get__(self, pipe: Any, cls: type | None = None) -> Any:
        return self if pipe is None else MethodType(self, pipe)

    def __call__(self, pipe: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(type(pipe), self.name) is not self:  # through super()
            return self.own.__get__(pipe)(*args, **kwargs)
        return _MANAGED[self.name](pipe, *args, *kwargs.values())

    def __reduce__(self) -> tuple[Any, ...]:
        # A built-in stage's own method must not go by value, with the private names that it uses.
        stages = _built_in_stages().values()
        owner = next((cls for cls in stages if getattr(cls, self.name, None) is self), None)
        return (getattr, (owner, self.name)) if owner else (Managed, (self.name, self.own))


class _Reading(Generic[Result]):
    """A property that a stage is free to hide with an attribute of its own."""

    def __init__(self, read: Callable[[Cursor], Result]) -> None:
        self._read = read

    def __get__(self, pipe: Any, cls: type | None = None) -> Result:
        if pipe is None:
            raise AttributeError("it belongs to an instance")  # or it is a dataclass's default
        return self._read(pipe._cursor)


class Pipe(Node, Generic[Item]):
    """A stage of a pipeline, and the pipeline that ends in it. A subclass defines `__iter__`.

    It is resumed by replay, unless it also defines `state_dict` and `load_state_dict`.
    """

    #: How many items this pass has yielded.
    yielded = _Reading(lambda cursor: cursor.yielded)
    status: _Reading[Status] = _Reading(lambda cursor: cursor.status)
    #: The present pass's, counted from 0.
    epoch = _Reading(lambda cursor: cursor.epoch if cursor.epoch >= 0 else cursor.next_epoch or 0)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__orig_bases__" not in vars(cls):
            # dill would rebuild the class from the ones that it inherits, and so without Pipe.
            cls.__orig_bases__ = cls.__bases__  # type: ignore[attr-defined]
        for name in _MANAGED:
            own = getattr(cls, name, None)
            if own is not getattr(Pipe, name, None) and not isinstance(own, Managed):
                setattr(cls, name, Managed(name, own))

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if isinstance(cls.state_dict, Managed) != isinstance(cls.load_state_dict, Managed):
            raise TypeError(f"{cls.__name__} must define both state_dict and load_state_dict")
        return super().__new__(cls, *args, **kwargs)

    def __iter__(self) -> Iterator[Item]:
        raise TypeError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise TypeError(f"the length of {self!r} is not known")

    def __bool__(self) -> bool:
        return True

    def state_dict(self) -> dict[str, Any]:
        """The position of the whole pipeline, as data: no function or stage is in it."""
        return {} if isinstance(type(self).state_dict, Managed) else state_of(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Have the next loop go on from `state`. Another pipeline's is refused."""
        if not isinstance(type(self).load_state_dict, Managed):
            restore(self, state)

    def set_epoch(self, epoch: int) -> None:
        """Select the epoch of the next loop, and so its shuffle. Later ones count on from it."""
        select_epoch(self, epoch)

    def __reduce_ex__(self, protocol: Any) -> Any:
        reduced = object.__reduce_ex__(self, max(protocol, 2))
        if is_traversing.get():
            return reduced
        if type(self).__reduce__ is not object.__reduce__:
            return records.placed, (reduced[0], reduced[1], records.saved_form(self)), *reduced[2:]
        state, live = reduced[2], made_by_iteration(self)
        if live and type(state) is tuple and not hasattr(self, "__setstate__"):  # with slots
            state = tuple(_without(live, half) for half in state)
        elif live:
            state = _without(live, state)
        return records.pipe, (type(self), records.saved_form(self)), state

    def map(
        self,
        fn: Callable[..., Result],
        *,
        rng: bool = False,
        seed: int | None = None,
        remember: bool = True,
    ) -> "Pipe[Result]":
        """`fn(item)`. With `rng` or `seed`, `fn(item, generator)`, seeded anew for each item.

        With `remember=False`, here and in the other stages that take a function, what the function
        changes is no part of the state.
        """
        return _build("Map", self, fn, rng or seed is not None, seed, remember=remember)

    def filter(self, fn: Callable[[Item], object], *, remember: bool = True) -> "Pipe[Item]":
        return _build("Filter", self, fn, remember=remember)

    def flat_map(
        self, fn: Callable[[Item], Iterable[Result]], *, remember: bool = True
    ) -> "Pipe[Result]":
        return _build("FlatMap", self, fn, remember=remember)

    def batch(self, batch_size: int, drop_last: bool = False) -> "Pipe[list[Item]]":
        return _build("Batch", self, batch_size, drop_last)

    def unbatch(self, unbatch_level: int = 1) -> "Pipe[Any]":
        """The items of each batch, this many levels down. -1 opens lists to any depth."""
        return _build("Unbatch", self, unbatch_level)

    def shuffle(
        self, buffer_size: int = 10_000, *, seed: int | None = None, enabled: bool = True
    ) -> "Pipe[Item]":
        """Shuffle within a buffer, differently in each epoch."""
        return _build("Shuffle", self, buffer_size, seed, enabled)

    def shard(self, num_shards: int = 1, index: int = 0) -> "Pipe[Item]":
        """Every `num_shards`-th item from `index`. Bare, it marks where `as_dataset` shards."""
        return _build("Shard", self, num_shards, index)

    def concat(self, *others: "Pipe[Any]") -> "Pipe[Any]":
        return _build("Concat", self, *others)

    def zip(self, *others: "Pipe[Any]") -> "Pipe[tuple[Any, ...]]":
        """Tuples, until the shortest ends."""
        return _build("Zip", self, *others)

    def mux(self, *others: "Pipe[Any]") -> "Pipe[Any]":
        """One item from each in turn, for as long as all have one."""
        return _build("Mux", self, *others)

    def fork(self, n: int, buffer_size: int | None = 1000) -> "list[Pipe[Item]]":
        """`n` pipes of the same items. One may be `buffer_size` items ahead of another."""
        return _branches(_build("Fork", self, n, buffer_size))

    def demux(
        self,
        n: int,
        classifier: Callable[[Item], int | None],
        drop_none: bool = False,
        buffer_size: int | None = 1000,
        *,
        remember: bool = True,
    ) -> "list[Pipe[Item]]":
        """`n` pipes, with each item in the one whose number `classifier` gives."""
        hub = _build("Demux", self, n, classifier, drop_none, buffer_size, remember=remember)
        return _branches(hub)

    def groupby(
        self,
        key: Callable[[Item], Hashable],
        *,
        buffer_size: int = 10_000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
        remember: bool = True,
    ) -> "Pipe[list[Item]]":
        """Lists of items with one key. A full buffer gives up its largest group."""
        sizes = buffer_size, group_size, guaranteed_group_size
        return _build("GroupBy", self, key, *sizes, drop_remaining, remember=remember)


def _built_in_stages() -> dict[str, Any]:
    from . import rebuild  # the one circle of imports: the stages derive from Pipe

    return vars(rebuild)


def _build(name: str, *arguments: Any, remember: bool = True) -> Pipe[Any]:
    stage: Pipe[Any] = _built_in_stages()[name](*arguments)
    if not remember:
        vars(stage)["remember"] = False
    return stage


def _branches(hub: Any) -> list[Pipe[Any]]:
    return [_build("Branch", hub, index) for index in range(hub.n)]


def _without(names: Container[str], state: Any) -> Any:
    if type(state) is not dict:
        return state
    return {name: None if name in names else value for name, value in state.items()}


def functional(name: str) -> Callable[[Class], Class]:
    """Make a stage a method of all pipes: `pipe.name(...)` is `Stage(pipe, ...)`."""
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f'functional needs a name, as in @functional("name"), not {name!r}')

    def register(cls: Class) -> Class:
        if not (isinstance(cls, type) and issubclass(cls, Pipe)):
            raise TypeError(f"@functional decorates a subclass of Pipe, not {cls!r}")
        earlier = getattr(getattr(Pipe, name, None), "stage", None)
        is_rerun_cell = repr(earlier) == repr(cls) and cls.__module__ == "__main__"
        if (name in dir(Pipe) or name == "reset") and not is_rerun_cell:
            raise ValueError(f"the name {name!r} is taken by {earlier or 'Pipe itself'}")

        def method(self: Pipe[Any], /, *args: Any, **kwargs: Any) -> Any:
            return cls(self, *args, **kwargs)

        method.__name__, method.__qualname__, method.__doc__ = name, f"Pipe.{name}", cls.__doc__
        method.__module__, vars(method)["stage"] = Pipe.__module__, cls
        setattr(Pipe, name, method)
        return cls

    return register
