"""The way out to a worker, and what is kept there for the way back."""

import sys
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

from .._backend import Backend
from .._dump import Roots
from .._loan import Reducer
from .._naming import globals_used, is_importable
from .._parts import live_parts
from ._basics import is_basic, leaves_basics
from ._classes import HomewardPacker, Tickets, issue_ticket, redeem
from ._namespace import Namespace, copy_of, functions_under
from ._parcel import SHARED_TYPES, Packer, Parcel

_receiving: ContextVar[Namespace] = ContextVar("anypickle.namespace")


class Route(NamedTuple):
    """What is known about an engine's workers."""

    #: They may be unable to import the caller's script.
    is_remote: bool
    #: The engine's pickler passes on connections and shared memory.
    engine_shares: bool
    #: What `classes_before_fork` gave, if they are forks.
    inherited: dict[int, dict[str, Any]] | None = None

    def pack(self, items: list[Any], backend: Backend, what: str, roots: Roots) -> Parcel:
        return _OutwardPacker(self).pack(items, backend, what, roots)


class _OutwardPacker(Packer):
    def __init__(self, route: Route) -> None:
        super().__init__(is_remote=route.is_remote, engine_shares=route.engine_shares)
        self._inherited = route.inherited or {}

    def begin(self, link: Backend) -> Backend:
        self._tickets: list[tuple[int, type]] = []
        self._copies: dict[FunctionType, FunctionType | None] = {}
        return super().begin(link)

    def root_for(self, obj: Any) -> Any:
        return [*obj, self._tickets]  # which is filled by the time that the pickler gets to it

    def reducer_for(self, kind: type) -> Reducer | None:
        if kind is FunctionType and not self._is_remote:
            return self._reduce_function
        return self._reduce_class if issubclass(kind, type) else super().reducer_for(kind)

    def _reduce_function(self, function: FunctionType) -> Any:
        """The backend writes a copy, whose globals the worker then exchanges for its own."""
        if function.__globals__ is not vars(sys.modules["__main__"]):
            return NotImplemented
        if function not in self._copies:
            if not self._link.sends_main_by_value() and is_importable(function):
                return NotImplemented
            if "functions" not in self._link.capabilities:
                return NotImplemented
            copy = self._copies[function] = copy_of(function, function.__globals__)
            self._copies[copy] = None
        found = self._copies[function]
        return NotImplemented if found is None else (rebind, (found,))

    def _reduce_class(self, cls: type) -> Any:
        ticket = issue_ticket(cls)
        if ticket in self._inherited and self._link.sends_main_by_value():
            return redeem, (ticket,), self._news_of(cls), None, None, update_inherited
        if ticket is not None:
            self._tickets.append((ticket, cls))
        return NotImplemented

    def _news_of(self, cls: type) -> tuple[Any, ...]:
        before, variables = self._inherited[id(cls)], vars(sys.modules["__main__"])
        changed = {
            name: value
            for name, value in vars(cls).items()
            if before.get(name, before) is not value and name not in _CACHES
        }
        used: dict[str, Any] = {}
        for function in functions_under((part for _, part in live_parts(cls)), variables):
            used |= globals_used(function)
        return changed, used, cls.__bases__


_CACHES = {"__slotnames__", "__annotations_cache__", "__annotations__"}


def rebind(loaded: FunctionType) -> FunctionType:
    return _receiving.get().rebind(loaded)


def update_inherited(cls: type, news: tuple[Any, ...]) -> None:
    changed, used, _bases = news
    for name, value in changed.items():
        setattr(cls, name, value)
    _receiving.get().update(used)


class Receiver:
    """The worker's end. A pool's worker keeps one for life, and any other has one for each task."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._tickets = Tickets()
        for ticket in route.inherited or ():
            self._tickets.add(ticket, redeem(ticket))
        # A remote worker may run many callers' tasks at once, so there each has its own globals.
        self.namespace = None if route.is_remote else Namespace()

    def open(self, parcel: Parcel, backend: Backend) -> list[Any]:
        if self.namespace is None:
            *items, tickets = parcel.open(backend)
        else:
            token = _receiving.set(self.namespace)
            try:
                *items, tickets = parcel.open(backend)
            finally:
                _receiving.reset(token)
                self.namespace.finish_loading()
        for ticket, cls in tickets:
            self._tickets.add(ticket, cls)
        return list(items)

    def pack_result(self, result: Any, backend: Backend, name: str = "result") -> Any:
        """A parcel, or the result itself if it needs none."""
        if is_basic(result, SHARED_TYPES if self._route.engine_shares else ()) and leaves_basics(
            backend
        ):
            return result
        return self.pack(result, backend, name)

    def pack(self, obj: Any, backend: Backend, name: str) -> Parcel:
        is_remote, engine_shares, _ = self._route
        packer = HomewardPacker(self._tickets, is_remote=is_remote, engine_shares=engine_shares)
        return packer.pack(obj, backend, f"the {name}", name)
