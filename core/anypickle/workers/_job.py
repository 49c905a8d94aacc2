"""What an executor's workers run: a job for each call, and a pool's startup before the first."""

import os
from collections.abc import Callable
from typing import Any

from .._backend import Backend, links_of
from .._load import as_load_error
from .._selection import BackendScope
from ._failure import Failure, JobFailed
from ._inheritance import Inheritance
from ._parcel import Parcel, open_backend, pack_backend
from ._route import Receiver, Route

# Set in a worker of our own pool.
_receiver: Receiver | None = None


class Job:
    """A call of `run` as one opaque object, for an engine that looks into its arguments."""

    __slots__ = ("arguments",)

    def __init__(self, *arguments: Any) -> None:
        #: Those of `run`.
        self.arguments = arguments

    def __call__(self) -> Any:
        outcome = run(*self.arguments)
        if type(outcome) is Failure:
            raise JobFailed(outcome)
        return outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, self.arguments

    def __dask_tokenize__(self) -> str:
        # Dask would take two equal calls for one, and hash all their data to find out.
        return os.urandom(16).hex()


def run(packed_backend: bytes, remote_shares: bool | None, *parcels: Any) -> Any:
    """Make a call, and return a `Failure`, a `Parcel`, or a result that needs none.

    `remote_shares` is a remote route's `engine_shares`, and None in our own pool. The parcels hold
    a function, and its arguments and keywords or a chunk of calls. A basic call is a plain pickle.
    """
    receiver = _receiver if remote_shares is None else Receiver(Route(remote_shares))
    assert receiver is not None
    backend = None
    try:
        backend = open_backend(packed_backend)
        with BackendScope(backend):
            if type(parcels[0]) is bytes:
                fn, *rest = _open_basic(parcels[0], backend)
            else:
                fn, *rest = [item for parcel in parcels for item in receiver.open(parcel, backend)]
            if len(rest) == 1:
                return receiver.pack_result([fn(*args) for args in rest[0]], backend, "results")
            return receiver.pack_result(fn(*rest[0], **rest[1]), backend)
    except BaseException as error:
        return Failure(error, receiver, backend)


def _open_basic(call: bytes, backend: Backend) -> Any:
    try:
        return links_of(backend)[0].decode(memoryview(call))
    except Exception:
        with as_load_error("the function"):
            raise


class Startup:
    """A pool's initializer. A fork inherits it, so there nothing in it need be serializable."""

    def __init__(
        self,
        route: Route,
        backend: Backend,
        initializer: Callable[..., object] | None,
        initargs: Any,
    ) -> None:
        self._route, self._backend, self._call = route, backend, [initializer, initargs]

    def __call__(self) -> None:
        _initialize(_start(self._route), self._backend, *self._call)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._call[0] is None:
            return _PackedStartup, ()
        # Only now, since multiprocessing's locks and queues let themselves be pickled only now.
        roots = "initializer", "initargs"
        parcel = self._route.pack(self._call, self._backend, "the initializer", roots)
        return _PackedStartup, (pack_backend(self._backend), parcel)


class _PackedStartup:
    def __init__(self, backend: bytes = b"", parcel: Parcel | None = None) -> None:
        self._backend, self._parcel = backend, parcel

    def __call__(self) -> None:
        receiver = _start(Route(engine_shares=True, inheritance=Inheritance()))
        parcel, self._parcel = self._parcel, None
        if parcel is not None:
            backend = open_backend(self._backend)
            with BackendScope(backend):
                call = receiver.open(parcel, backend)
            _initialize(receiver, backend, *call)


def _start(route: Route) -> Receiver:
    global _receiver
    _receiver = Receiver(route)
    return _receiver


def _initialize(receiver: Receiver, backend: Backend, initializer: Any, initargs: Any) -> None:
    if initializer is not None and receiver.namespace is not None:
        with BackendScope(backend), receiver.namespace.initializing([initializer, *initargs]):
            initializer(*initargs)
