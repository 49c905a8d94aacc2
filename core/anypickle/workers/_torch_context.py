"""The processes and queues that a `DataLoader` makes, with parcels on the way between them."""

import contextlib
import functools
import inspect
import multiprocessing
import multiprocessing.queues
import sys
from collections.abc import Callable
from multiprocessing.context import BaseContext
from queue import Empty
from typing import Any, NoReturn

from .._backend import Backend
from .._errors import DumpError, LoadError, summarize
from .._optional import import_torch
from .._selection import BackendScope, current_backend, set_default_backend
from ._basics import is_basic, leaves_basics
from ._failure import Failure
from ._inheritance import Inheritance
from ._parcel import Parcel, open_backend, pack_backend
from ._route import Receiver, Route

# The users' among the arguments of torch's worker loop, and what they call them.
_PACKED = {"dataset": "dataset", "collate_fn": "collate_fn", "init_fn": "worker_init_fn"}


class Link:
    """What one loader's queues share within a process."""

    def __init__(self, route: Route, backend: Backend) -> None:
        self.route, self.backend = route, backend
        #: Set in a worker.
        self.receiver: Receiver | None = None
        self.data_queue: Any = None
        self._scope = contextlib.ExitStack()

    def put_in_force(self, backend: Backend) -> None:
        self.backend = backend
        set_default_backend(backend)
        self._scope.close()
        self._scope.enter_context(BackendScope(backend))  # above any block that a fork inherited


class Context(BaseContext):
    def __init__(self, base: Any) -> None:
        self._base = base or multiprocessing.get_context()
        inheritance = Inheritance()
        if self._base.get_start_method() == "fork":
            inheritance.note_fork()
        route = Route(engine_shares=True, inheritance=inheritance)
        self.link = Link(route, current_backend())

    def Event(self) -> Any:
        return self._base.Event()

    def Queue(self, maxsize: int = 0) -> Any:
        queue = _Queue(maxsize, ctx=self._base)
        queue.link = self.link
        return queue

    def Process(self, target: Callable[..., None], args: tuple[Any, ...]) -> Any:
        arguments = dict(inspect.signature(target).bind(*args).arguments)
        return self._base.Process(target=_Worker(target, arguments, self.link))


class _Worker:
    """A fork inherits it, and any other process gets the users' arguments in a parcel."""

    def __init__(self, loop: Callable[..., None], arguments: dict[str, Any], link: Link) -> None:
        self._loop, self._arguments, self._link = loop, arguments, link

    def __call__(self) -> None:
        _work(self._loop, self._arguments, self._link.route, self._link.backend, [])

    def __reduce__(self) -> tuple[Any, ...]:
        rest, link = self._arguments.copy(), self._link
        users = [rest.pop(name) for name in _PACKED]
        parcel = link.route.pack(users, link.backend, "the DataLoader", tuple(_PACKED.values()))
        backend = pack_backend(link.backend)
        return functools.partial, (_work, self._loop, rest, link.route, backend, [parcel])


def _work(
    loop: Callable[..., None],
    arguments: dict[str, Any],
    route: Route,
    backend: Backend | bytes,
    parcels: list[Parcel],
) -> None:
    backend = open_backend(backend) if isinstance(backend, bytes) else backend
    link = Link(route, backend)
    link.receiver = Receiver(route)
    link.put_in_force(backend)
    link.data_queue = arguments["data_queue"]
    arguments["index_queue"].link = link.data_queue.link = link
    # torch's own keeps only an exception's type and text. This is the worker, not the caller.
    vars(sys.modules[loop.__module__])["ExceptionWrapper"] = functools.partial(_caught, link)
    if parcels:
        try:
            arguments.update(zip(_PACKED, link.receiver.open(parcels.pop(), backend), strict=True))
        except LoadError as error:
            # The loop reports what its init function raises, in place of the first batch.
            arguments.update(dict.fromkeys(_PACKED), init_fn=functools.partial(_raise, error))
    if (init_fn := arguments["init_fn"]) is not None and link.receiver.namespace is not None:
        arguments["init_fn"] = link.receiver.namespace.initializing([init_fn])(init_fn)
    loop(**arguments)


def _raise(error: Exception, worker_id: int) -> NoReturn:
    raise error


class _Reraiser(import_torch()._utils.ExceptionWrapper):  # type: ignore[misc]
    """Stands in a batch's place, and the loader calls `reraise` when its turn comes."""

    def __init__(self, error: Any, where: str | None = None) -> None:
        self.error, self._where = error, where

    def reraise(self) -> NoReturn:
        error, self.error = self.error, None
        if self._where is not None:
            with contextlib.suppress(Exception):  # a frozen exception takes no note
                error.add_note(f"Caught {type(error).__name__} {self._where}.")
        try:
            raise error
        finally:
            del error  # in a cycle with its traceback, it would keep the workers alive


def _caught(link: Link, where: str | None = None) -> _Reraiser:
    error: Any = sys.exception()
    assert link.receiver is not None
    return _Reraiser(Failure(error, link.receiver, link.backend), where)


class _Queue(multiprocessing.queues.Queue):  # type: ignore[type-arg]
    """Its messages are a batch's number, with the indices on the way out and the data back."""

    link: Link

    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        if _is_numbered(obj) and not _is_torchs_signal(obj[1]):
            obj = obj[0], self._pack(obj[1])
        super().put(obj, block, timeout)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        message = super().get(block, timeout)
        if not _is_numbered(message):
            return message
        try:
            return message[0], self._open(message[1])
        except LoadError as error:
            if self.link.receiver is None:
                return message[0], _Reraiser(error)
            self.link.data_queue.put((message[0], _caught(self.link)))
            raise Empty from error  # on which the worker's loop asks for the next

    def _pack(self, data: Any) -> Any:
        link = self.link
        if link.receiver is None:
            if not (is_basic(data) and leaves_basics(link.backend)):
                data = link.route.pack([data], link.backend, "the indices", ("indices",))
            return pack_backend(link.backend), data
        try:
            return link.receiver.pack_result(data, link.backend, "batch")
        except DumpError:
            return _caught(link)

    def _open(self, data: Any) -> Any:
        link = self.link
        if link.receiver is not None:
            if data[0] != pack_backend(link.backend):  # a later epoch, on persistent workers
                link.put_in_force(open_backend(data[0]))
            is_packed = type(data[1]) is Parcel
            return link.receiver.open(data[1], link.backend)[0] if is_packed else data[1]
        if type(data) is not Parcel and type(data) is not _Reraiser:
            return data
        with BackendScope(link.backend):
            if type(data) is _Reraiser and type(data.error) is Failure:
                data.error = data.error.exception(link.backend)
            return data.open(link.backend) if type(data) is Parcel else data

    def _on_queue_feeder_error(self, error: Exception, obj: Any) -> None:
        """Otherwise the batch is dropped, and the loader waits for it for ever."""
        if self.link.receiver is not None and _is_numbered(obj) and not _is_torchs_signal(obj[1]):
            text = f"cannot send a tensor or connection of the batch: {summarize(error)}"
            with contextlib.suppress(ValueError):  # the loader is shutting down
                self.put((obj[0], _Reraiser(DumpError(text))))
        else:
            super()._on_queue_feeder_error(error, obj)  # type: ignore[misc]


def _is_numbered(message: Any) -> bool:
    return type(message) is tuple and type(message[0]) is int


def _is_torchs_signal(data: Any) -> bool:
    kind = type(data)
    return kind is _Reraiser or kind.__module__ == "torch.utils.data._utils.worker"
