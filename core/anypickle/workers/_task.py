"""`task`: a callable that plain pickle can move."""

import sys
import threading
from collections.abc import Callable
from multiprocessing.context import get_spawning_popen
from typing import Any, ParamSpec, TypeVar

from .._backend import Backend
from .._errors import LoadError, summarize
from .._selection import BackendScope, current_backend
from ._engines import Errand, errand_of, fail_pool_job
from ._failure import Failure
from ._parcel import Parcel, open_backend, pack_backend
from ._route import Receiver, Route

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ROUTE = Route(engine_shares=True)


def task(fn: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`fn`, for an engine that pickles it. The backend now in force moves it and its results.

    It is serialized once, when the engine first needs that.
    """
    if not callable(fn):
        raise TypeError(f"task needs a function, not {fn!r}")
    return Task(fn, current_backend())


class Task:
    def __init__(self, function: Callable[..., Any], backend: Backend) -> None:
        self.__wrapped__, self._backend = function, backend
        self.__name__ = getattr(function, "__name__", type(function).__name__)
        self._parcel: Parcel | None = None
        self._lock, self._is_packing = threading.RLock(), False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with BackendScope(self._backend):
            return self.__wrapped__(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            if self._is_packing:  # the function refers to its task, as under `@task`
                return task, (self.__wrapped__,)
            # What is written for one new process, such as a queue, is good for that one alone.
            is_reusable = get_spawning_popen() is None
            parcel = self._parcel if is_reusable and self._parcel else self._pack()
            if is_reusable:
                self._parcel = parcel
        return ArrivedTask, (self.__name__, pack_backend(self._backend), parcel)

    def _pack(self) -> Parcel:
        self._is_packing = True
        try:
            return _ROUTE.pack([self.__wrapped__], self._backend, "the task", ("fn",))
        finally:
            self._is_packing = False

    def __repr__(self) -> str:
        return f"task({self.__wrapped__!r})"


class ArrivedTask:
    """It loads its function at the first call, where an error fails only that call.

    A task can end up in a stored file, so this name and `Parcel`'s are permanent.
    """

    def __init__(self, name: str, backend: bytes, parcel: Parcel) -> None:
        self.__name__, self._backend, self._parcel = name, backend, parcel
        self._receiver = Receiver(_ROUTE)
        self._function: Callable[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        backend, errand = open_backend(self._backend), errand_of(self, sys._getframe().f_back)
        with BackendScope(backend):
            if errand is None:
                return self._open(backend)(*args, **kwargs)
            try:
                result = self._open(backend)(*args, **kwargs)
                result = self._receiver.pack_result(result, backend)
            except Exception as error:
                failure = Failure(error, self._receiver, backend)
                raise _Raised(summarize(error), self._backend, failure) from error
        return _Returned(self._backend, result, errand) if type(result) is Parcel else result

    def __reduce__(self) -> tuple[Any, ...]:
        # Packed anew, as its results will then come back to this process.
        backend = open_backend(self._backend)
        with BackendScope(backend):
            return Task(self._open(backend), backend).__reduce__()

    def _open(self, backend: Backend) -> Callable[..., Any]:
        if self._function is None:
            (self._function,) = self._receiver.open(self._parcel, backend)
        return self._function

    def __repr__(self) -> str:
        return f"task({self.__name__})"


class _Returned:
    """Unpickles as the result."""

    def __init__(self, backend: bytes, parcel: Parcel, errand: Errand) -> None:
        self._arguments = backend, parcel, errand.pool_job

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_result, self._arguments


class _Raised(Exception):
    """Unpickles as the exception that is its cause."""

    def __str__(self) -> str:
        return str(self.args[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return _open_exception, self.args[1:]


def _open_result(packed: bytes, parcel: Parcel, pool_job: tuple[int, int] | None) -> Any:
    try:
        with BackendScope(open_backend(packed)) as backend:
            return parcel.open(backend)
    except LoadError as error:
        if pool_job is None or not fail_pool_job(pool_job, error):
            raise


def _open_exception(packed: bytes, failure: Failure) -> BaseException:
    with BackendScope(open_backend(packed)) as backend:
        return failure.exception(backend)
