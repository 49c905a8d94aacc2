"""Running each `__getstate__`, `__reduce__`, reducer and hook only once in a dump.

A dump can meet an object again: in a dry run, in a chain's next link, or in the search for an
error's path. The user's code may drain a buffer, so its first result is the one to write.
"""

import copy
import itertools
import operator
from collections.abc import Callable, Container, Hashable
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, TypeAlias

from .._scope import Result, call_with
from ..introspection import is_from_data_library, pickling_methods
from ..introspection._parts import with_items_as
from .buffers import lent_buffers
from .reducers import ever_customized
from .router import Reducer, unrouted

#: By id, each object that the hooks have seen, and the reduction that they left.
Routed: TypeAlias = dict[int, tuple[Any, Any]]

routed_objects: ContextVar[Routed | None] = ContextVar("anypickle.routed", default=None)
once_in_force: ContextVar["RunOnce | None"] = ContextVar("anypickle.once", default=None)


class Destination(NamedTuple):
    """What a dump is for. A dump inside an object's own code has a destination of its own."""

    purpose: Literal["payload", "checkpoint", "workers"] = "payload"
    #: The globals of a session that is being saved, and the names among them that are.
    session: dict[str, Any] | None = None
    session_names: Container[str] = ()


class RunOnce:
    """The results that the user's code has given in one dump, to be used in place of more calls."""

    destination = Destination()

    def __init__(self) -> None:
        #: By an object's id and then by purpose: the object, the result, and what the hooks saw.
        self._results: dict[int, dict[Hashable, tuple[Any, Any, Routed]]] = {}
        self._visits: set[tuple[Hashable, int]] = set()
        self._has_own_code: dict[int, tuple[type, bool]] = {}
        #: By id, the buffers that the user's code may fill again, as they were when it gave them.
        self._copies: dict[int, Any] = {}
        self._searched: set[int] = set()

    @staticmethod
    def current() -> "RunOnce":
        """Return the record of the dump that the core is running, or else a new one."""
        return once_in_force.get() or RunOnce()

    def call(self, purpose: Hashable, obj: Any, function: Callable[..., Any], *more: Any) -> Any:
        """Return `function(obj, *more)`, which is called only once for this purpose and object."""
        if purpose not in (results := self._results.setdefault(id(obj), {})):
            routed: Routed = {}
            if ever_customized or once_in_force.get():
                # A dump or a copy inside the user's code is not part of this one.
                call: Any = call_with, once_in_force, None, function, obj, *more
                result, routed = with_routed_noted(*call)
            else:
                result = function(obj, *more)
            results[purpose] = obj, result, routed  # holding `obj` keeps its id in use
            if obj is not None and not is_from_data_library(type(obj)):
                lent = lent_buffers(obj, result, self._searched)
                self._copies.update((id(view), copy) for view, copy in lent)
        _, result, routed = results[purpose]
        if routed and (outer := routed_objects.get()) is not None:
            outer |= routed
        return result

    def as_it_was(self, buffer: Any) -> Any:
        """Return an array or a buffer, or else a copy from when an object's own code gave it."""
        return self._copies.get(id(buffer), buffer)

    def note_visit(self, visitor: Hashable, obj: Any) -> None:
        """Forget an object's results if the pickler that `visitor` stands for asks about it again.

        The object is then inside its own constructor's arguments. Those are half written, so pickle
        needs new ones, and runs the object's code a second time too.
        """
        if (visit := (visitor, id(obj))) in self._visits:
            self._results.pop(id(obj), None)
        self._visits.add(visit)

    def reduction(
        self, purpose: Hashable, obj: Any, reducer: Callable[..., Any], *more: Any
    ) -> Any:
        """Return `call(...)` for a function that reduces `obj`, with new iterators of its items."""

        def reduce(obj: Any) -> Any:
            return with_items_as(_replayable, reducer(obj, *more))

        return with_items_as(copy.copy, self.call(purpose, obj, reduce))

    def reduce(self, obj: Any, protocol: int) -> Any:
        """Return what the class's own `__reduce_ex__` gives for `obj`, without the state hooks."""
        return self.reducer_for(type(obj))(obj, protocol)

    def reducer_for(self, cls: type) -> Reducer:
        """Return `reduce` for the instances of one class."""
        reduce_ex = unrouted(cls)
        if not self.has_own_code(cls):
            return reduce_ex
        return lambda obj, protocol: self.reduction("reduce", obj, reduce_ex, protocol)

    def is_own(self, obj: Any, reduced: Any) -> bool:
        """Return whether `reduced` is what `reduce` has given for `obj`."""
        own = self._results.get(id(obj), {}).get("reduce", (None, ()))[1]
        return bool(own) and all(map(operator.is_, own[:3], reduced))

    def has_own_code(self, cls: type) -> bool:
        """Return whether pickling an instance of `cls` runs code that is not Python's own."""
        if id(cls) not in self._has_own_code:
            self._has_own_code[id(cls)] = cls, bool(pickling_methods(cls))
        return self._has_own_code[id(cls)][1]


def _replayable(items: Any) -> Any:
    return itertools.tee(items, 1)[0] if hasattr(items, "__next__") else items  # pickle refuses it


def with_routed_noted(function: Callable[..., Result], *arguments: Any) -> tuple[Result, Routed]:
    """Return a call's result, and the objects that the hooks saw during the call."""
    routed: Routed = {}
    result = call_with(routed_objects, routed, function, *arguments)
    if (outer := routed_objects.get()) is not None:
        outer |= routed
    return result, routed
