"""`get_context`: multiprocessing's contexts and processes, on the backend in force."""

import contextlib
import multiprocessing
import multiprocessing.context as standard
import sys
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any

from ... import set_default_backend
from ..._hooks.state import follow_global_hooks
from ..._private_apis.pools import call_of_process, is_pickling_for_a_new_process
from .._main_sync.classes import number_local_classes, number_main_functions, register_main_classes
from .._main_sync.inherited import InheritedMain
from .._transport.message import Message
from .._transport.receiver import Receiver
from .._transport.sender import Sender
from .._transport.settings import Settings, unpack_settings
from . import queues
from .pool import Pool

# In a spawned process, the settings of its parent.
_for_life = contextlib.ExitStack()
#: The ids of the processes that the backend is writing.
_being_written: set[int] = set()


def get_context(method: str | None = None) -> Any:
    """A `multiprocessing` context whose processes, pools, queues and pipes use the backend.

    `method` is by default that of `multiprocessing`, which can still be set afterwards.
    """
    if method is None:
        chosen = multiprocessing.get_start_method(allow_none=True)
        method = chosen or multiprocessing.get_all_start_methods()[0]
    multiprocessing.get_context(method)  # which refuses an unknown one
    return _CONTEXTS[method]


def standard_context(context: Any) -> Any:
    """For an engine that uses the backend by itself."""
    is_ours = isinstance(context, _Context)
    return multiprocessing.get_context(context.get_start_method()) if is_ours else context


class _Written:
    """A mixin for a process that is pickled when it starts. It may be of a notebook's subclass."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        if id(self) in _being_written or not is_pickling_for_a_new_process():
            return super().__reduce_ex__(protocol)
        settings, roots = Settings.current(), ("target", "args", "kwargs", "process")
        items = [*call_of_process(self), self]
        _being_written.add(id(self))
        try:
            message = _new_sender().pack(items, settings.backend, "the process", roots)
        finally:
            _being_written.discard(id(self))
        return _load_process, (settings.pack(_new_sender()), message)


def _new_sender() -> Sender:
    return Sender(engine_shares=True, inherited=InheritedMain())


def _load_process(packed_settings: bytes, message: Message) -> Any:
    settings = unpack_settings(packed_settings)
    # These two are for its threads.
    set_default_backend(settings.backend)
    follow_global_hooks(settings.hooks.global_ones)
    backend = _for_life.enter_context(settings.in_force())
    return Receiver(_new_sender()).load(message, backend)[-1]


class _Context(BaseContext):
    def get_context(self, method: str | None = None) -> Any:
        return self if method is None else get_context(method)

    def Queue(self, maxsize: int = 0) -> Any:
        return queues.Queue(maxsize, ctx=self).made_in(self)

    def JoinableQueue(self, maxsize: int = 0) -> Any:
        return queues.JoinableQueue(maxsize, ctx=self).made_in(self)

    def SimpleQueue(self) -> Any:
        return queues.SimpleQueue(ctx=self).made_in(self)

    def Pipe(self, duplex: bool = True) -> Any:
        return tuple(queues.as_ours(end).made_in(self) for end in multiprocessing.Pipe(duplex))

    def Pool(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
    ) -> Any:
        return Pool(processes, initializer, initargs, maxtasksperchild, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return get_context, (self.get_start_method(),)


class SpawnProcess(_Written, standard.SpawnProcess):
    pass


class SpawnContext(_Context, standard.SpawnContext):
    Process = SpawnProcess


_CONTEXTS: dict[str, BaseContext] = {"spawn": SpawnContext()}

if sys.platform != "win32":

    class ForkProcess(standard.ForkProcess):
        def start(self) -> None:
            # So that their instances come back as these very classes.
            register_main_classes()
            number_main_functions()
            number_local_classes()
            super().start()

    class ForkServerProcess(_Written, standard.ForkServerProcess):
        pass

    class ForkContext(_Context, standard.ForkContext):
        Process = ForkProcess

    class ForkServerContext(_Context, standard.ForkServerContext):
        Process = ForkServerProcess

    _CONTEXTS |= {"fork": ForkContext(), "forkserver": ForkServerContext()}
