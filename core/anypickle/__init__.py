"""One switch for pickle, dill, cloudpickle and anyone's own serializer."""

from typing import TYPE_CHECKING

from ._backend import Backend
from ._by_value import by_value
from ._dump import dump, dumps
from ._errors import (
    AnypickleError,
    BackendError,
    CorruptPayloadError,
    DumpError,
    ForbiddenError,
    IncompatiblePayloadError,
    LoadError,
    StateHookError,
    UnavailableBackendError,
    UnknownBackendError,
)
from ._load import load, loads
from ._payload import PayloadInfo, describe
from ._pickler_backend import PicklerBackend
from ._registry import BackendInfo, available_backends, list_backends, register, unregister
from ._selection import backend, current_backend, get_backend, set_default_backend
from ._serializable import Serializable, serializable
from ._state import set_global_state_hook, state_hook

__version__ = "0.1.0"

__all__ = [
    "AnypickleError",
    "Backend",
    "BackendError",
    "BackendInfo",
    "CorruptPayloadError",
    "DumpError",
    "ForbiddenError",
    "IncompatiblePayloadError",
    "LoadError",
    "PayloadInfo",
    "PicklerBackend",
    "Serializable",
    "StateHookError",
    "UnavailableBackendError",
    "UnknownBackendError",
    "available_backends",
    "backend",
    "by_value",
    "current_backend",
    "describe",
    "dump",
    "dumps",
    "explain",
    "get_backend",
    "hookimpl",
    "list_backends",
    "load",
    "loads",
    "register",
    "serializable",
    "set_default_backend",
    "set_global_state_hook",
    "state_hook",
    "unregister",
]

# Tracebacks and pickles then show the public path, which leaves the private modules free to move.
for _name in globals().keys() & __all__:
    globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from ._explain import explain
    from ._hooks import hookimpl
else:

    def __getattr__(name: str) -> object:
        # Few programs need these, and pluggy takes longer to import than the whole kernel.
        if name == "explain":
            from ._explain import explain as found
        elif name == "hookimpl":
            from ._hooks import hookimpl as found
        else:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
