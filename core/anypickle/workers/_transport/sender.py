"""The caller's side of the transport: writing calls for an engine's workers."""

import functools
from types import FunctionType
from typing import Any, NamedTuple

from ... import Backend, DumpError, PicklerBackend
from ..._backends.backend import links_of
from ..._base.stand_ins import first
from ..._diagnosis.context import Roots
from ..._diagnosis.problems import try_dump
from ..._io.extra_reducers import Reducer
from ...toolkit import (
    Call,
    Later,
    copy_function,
    globals_guessed,
    globals_used,
    is_from_main,
    is_importable,
    main_is_interactive,
)
from .._arrays import may_have_tensors
from .._main_sync.classes import register_class, registered_class
from .._main_sync.inherited import InheritedMain
from .._main_sync.namespace import keep_apart, rebind, update_globals, update_inherited
from .._main_sync.reach import functions_under, main_variables
from .message import Message, MessageWriter


class Sender(NamedTuple):
    """A writer of calls, with what it must know about the workers that get them."""

    #: The engine's pickler passes on connections and shared memory.
    engine_shares: bool
    #: For a local pool. None if the workers may be unable to import the caller's script.
    inherited: InheritedMain | None = None

    @property
    def is_remote(self) -> bool:
        return self.inherited is None

    def pack(self, items: list[Any], backend: Backend, what: str, roots: Roots) -> Message:
        while True:
            used: dict[str, Any] = {}
            try:
                return _CallWriter(self, backend, used).pack(items, backend, what, roots)
            except DumpError:
                attempt = functools.partial(try_dump, links_of(backend)[-1])
                if self.inherited is None or not self.inherited.give_up_on(used, attempt):
                    raise


class _CallWriter(MessageWriter):
    """A writer that also keeps the worker's `__main__` in step with the caller's."""

    def __init__(self, sender: Sender, chosen: Backend, used: dict[str, Any]) -> None:
        """`used` receives the globals that go along."""
        super().__init__(is_remote=sender.is_remote, engine_shares=sender.engine_shares)
        self._inherited, self._chosen, self._used = sender.inherited, chosen, used

    def begin(self, link: Backend) -> Backend:
        self._classes: list[tuple[int, type]] = []
        self._told_of: set[FunctionType] = set()
        self._copies: dict[FunctionType, FunctionType] = {}
        self._globals = {"__name__": "__main__", "__package__": main_variables().get("__package__")}
        # In a chain, a later link can send what the worker may lack or have in an older form.
        has_helper = "functions" in self._chosen.capabilities - link.capabilities
        self._refuses_main = has_helper and (self._is_remote or main_is_interactive())
        return super().begin(link)

    def root_for(self, obj: Any) -> Any:
        items = [*obj, self._classes]  # which is filled by the time that the pickler gets to it
        takes_reducers = isinstance(self._link, PicklerBackend)
        if takes_reducers and may_have_tensors() and type(obj[0]) is FunctionType:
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
        if self._inherited is None or function.__globals__ is not main_variables():
            return NotImplemented
        is_shared = self._link.sends_main_by_value()
        if "functions" not in self._link.capabilities or (
            not is_shared and is_importable(function)
        ):
            return NotImplemented
        along: list[Any] = []
        if function not in self._copies:
            self._globals |= self._variables_for(function, along, may_leave_out=is_shared)
            # The backend decides which of these it sends.
            guessed = globals_guessed(function).items()
            self._globals |= {k: v for k, v in guessed if not self._inherited.leaves_out(k, v)}
            self._copies[function] = copy_function(function, self._globals)
        return rebind if is_shared else keep_apart, (self._copies[function], *along)

    def _variables_for(
        self, function: FunctionType, along: list[Any], may_leave_out: bool = True
    ) -> dict[str, Any]:
        """`along` receives the news of the definitions inside those that are left out."""
        assert self._inherited is not None
        variables = globals_used(function)
        if may_leave_out:
            kept = [k for k, v in variables.items() if self._inherited.leaves_out(k, v)]
            along += self._news_of(self._inherited.definitions_in(variables[k] for k in kept))
            variables = {k: v for k, v in variables.items() if k not in kept}
            self._used |= variables
        return variables

    def _news_of(self, definitions: list[Any]) -> list[Any]:
        """For those that the workers have: what loads as an update of a class, or of globals."""
        along = [each for each in definitions if type(each) is not FunctionType]
        used: dict[str, Any] = {}
        for function in (each for each in definitions if type(each) is FunctionType):
            if function not in self._told_of:
                self._told_of.add(function)
                used |= self._variables_for(function, along)
        return [*along, Call(update_globals, used)] if used else along

    def _reduce_class(self, cls: type) -> Any:
        self._check_main(cls)
        class_id, inherited = register_class(cls), self._inherited
        if class_id is None:
            return NotImplemented
        if inherited and class_id in inherited.classes and self._link.sends_main_by_value():
            changed = inherited.changes_in(cls, class_id, self._used)
            inside = inherited.definitions_in([type(cls), *vars(cls).values()])
            along = self._news_of(
                [*cls.__bases__, *inside, *functions_under([cls], main_variables())]
            )
            news = changed, inherited.deleted_from(cls, class_id), along
            return registered_class, (class_id,), news, None, None, update_inherited
        self._classes.append((class_id, cls))
        return NotImplemented

    def _check_main(self, definition: Any) -> None:
        if self._refuses_main and is_from_main(definition):
            raise DumpError("the worker may lack it\nUse a backend that sends it by value.")
