"""The way out to a worker, and what is kept there for the way back."""

import functools
import sys
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple

from .._backend import Backend, links_of
from .._dump import Roots
from .._errors import DumpError
from .._loan import Reducer
from .._naming import globals_used, is_from_main, is_importable, main_is_interactive
from .._parts import live_parts
from .._pickler_backend import PicklerBackend
from .._problems import failure_of
from .._rebuild import first
from .._stand_ins import Later
from ._basics import is_basic, leaves_basics
from ._classes import HomewardPacker, Tickets, issue_ticket, redeem
from ._inheritance import Inheritance, main_variables
from ._namespace import Namespace, copy_of
from ._parcel import SHARED_TYPES, Packer, Parcel
from ._reach import functions_under

_receiving: ContextVar[Namespace] = ContextVar("anypickle.namespace")


class Route(NamedTuple):
    """What is known about an engine's workers."""

    #: The engine's pickler passes on connections and shared memory.
    engine_shares: bool
    #: For a local pool. None if the workers may be unable to import the caller's script.
    inheritance: Inheritance | None = None

    @property
    def is_remote(self) -> bool:
        return self.inheritance is None

    def pack(self, items: list[Any], backend: Backend, what: str, roots: Roots) -> Parcel:
        while True:
            used: dict[str, Any] = {}
            try:
                return _OutwardPacker(self, backend, used).pack(items, backend, what, roots)
            except DumpError:
                fails = functools.partial(failure_of, links_of(backend)[-1])
                if self.inheritance is None or not self.inheritance.give_up_on(used, fails):
                    raise


class _OutwardPacker(Packer):
    def __init__(self, route: Route, chosen: Backend, used: dict[str, Any]) -> None:
        """`used` receives the globals that go along."""
        super().__init__(is_remote=route.is_remote, engine_shares=route.engine_shares)
        self._inheritance, self._chosen, self._used = route.inheritance, chosen, used

    def begin(self, link: Backend) -> Backend:
        self._tickets: list[tuple[int, type]] = []
        self._copies: dict[FunctionType, FunctionType] = {}
        self._globals = {"__name__": "__main__", "__package__": main_variables().get("__package__")}
        # In a chain, a later link can send what the worker may lack or have in an older form.
        has_helper = "functions" in self._chosen.capabilities - link.capabilities
        self._refuses_main = has_helper and (self._is_remote or main_is_interactive())
        return super().begin(link)

    def root_for(self, obj: Any) -> Any:
        items = [*obj, self._tickets]  # which is filled by the time that the pickler gets to it
        is_lent = isinstance(self._link, PicklerBackend)
        if is_lent and "torch" in sys.modules and type(obj[0]) is FunctionType:
            # Sharing a function's global would let the worker change the caller's.
            self.shares_new_memory = False
            items[1] = Later(self._after_function, items[1])
        return items

    def _after_function(self, item: Any) -> tuple[Any, ...]:
        self.shares_new_memory = True
        return first, (item,)

    def reducer_for(self, kind: type) -> Reducer | None:
        if kind is FunctionType:
            return self._reduce_function
        return self._reduce_class if issubclass(kind, type) else super().reducer_for(kind)

    def _reduce_function(self, function: FunctionType) -> Any:
        """The backend writes a copy, whose globals the worker then exchanges for its own."""
        self._check_main(function)
        if self._inheritance is None or function.__globals__ is not main_variables():
            return NotImplemented
        is_shared = self._link.sends_main_by_value()
        if "functions" not in self._link.capabilities or (
            not is_shared and is_importable(function)
        ):
            return NotImplemented
        if function not in self._copies:
            self._globals |= self._variables_for(function, may_leave_out=is_shared)
            self._copies[function] = copy_of(function, self._globals)
        return rebind if is_shared else keep_apart, (self._copies[function],)

    def _variables_for(self, function: FunctionType, may_leave_out: bool = True) -> dict[str, Any]:
        assert self._inheritance is not None
        variables = globals_used(function)
        if may_leave_out:
            variables = {
                k: v for k, v in variables.items() if not self._inheritance.leaves_out(k, v)
            }
            self._used |= variables
        return variables

    def _reduce_class(self, cls: type) -> Any:
        self._check_main(cls)
        ticket, inheritance = issue_ticket(cls), self._inheritance
        if inheritance and ticket in inheritance.classes and self._link.sends_main_by_value():
            used: dict[str, Any] = {}
            for function in functions_under(
                (part for _, part in live_parts(cls)), main_variables()
            ):
                used |= self._variables_for(function)
            news = inheritance.changes_in(cls), used, cls.__bases__
            return redeem, (ticket,), news, None, None, update_inherited
        if ticket is not None:
            self._tickets.append((ticket, cls))
        return NotImplemented

    def _check_main(self, definition: Any) -> None:
        if self._refuses_main and is_from_main(definition):
            raise DumpError("the worker may lack it\nUse a backend that sends it by value.")


def rebind(loaded: FunctionType) -> FunctionType:
    return _receiving.get().rebind(loaded)


def keep_apart(loaded: FunctionType) -> FunctionType:
    return _receiving.get().keep_apart(loaded)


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
        for ticket in route.inheritance.classes if route.inheritance else ():
            self._tickets.add(ticket, redeem(ticket))
        # A remote worker may run many callers' tasks at once, so there each has its own globals.
        self.namespace = None if route.is_remote else Namespace()

    def open(self, parcel: Parcel, backend: Backend) -> list[Any]:
        if self.namespace is None:
            *items, tickets = parcel.open(backend)
        else:
            token, attributes = _receiving.set(self.namespace), self.namespace.before_loading()
            try:
                *items, tickets = parcel.open(backend)
            finally:
                _receiving.reset(token)
                self.namespace.after_loading(attributes)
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
        is_remote, engine_shares = self._route.is_remote, self._route.engine_shares
        packer = HomewardPacker(self._tickets, is_remote=is_remote, engine_shares=engine_shares)
        return packer.pack(obj, backend, f"the {name}", name)
