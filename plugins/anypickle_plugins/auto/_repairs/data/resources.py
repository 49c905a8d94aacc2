"""Live resources, which are refused. Only the standard streams mean something elsewhere."""

import io
import pkgutil
import sys
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

import anypickle

from ..._dump_state import DumpState, Reducer

_FILES = (io.FileIO, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.TextIOWrapper)
_STREAMS = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")
_LEAVE_OUT = "Leave it out in __getstate__, or create it where it is used."

# By name, so that none of these modules has to be imported.
_RESOURCES = {
    ("_thread", "lock"): "a threading.Lock",
    ("_thread", "RLock"): "a threading.RLock",
    ("threading", "Thread"): "a thread",
    ("_socket", "socket"): "a socket",
    ("sqlite3", "Connection"): "a database connection",
    # pickle would write its descriptor's number, which is another file at the receiver.
    ("multiprocessing.connection", "_ConnectionBase"): "a multiprocessing connection",
}


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if issubclass(kind, io.IOBase) and not issubclass(kind, io.StringIO | io.BytesIO):
        return _reduce_stream
    if kind in (GeneratorType, CoroutineType, AsyncGeneratorType):
        return _refusal(f"a {kind.__name__}", "Send the function that makes it, or its results.")
    for base in kind.__mro__:
        if what := _RESOURCES.get((base.__module__, base.__name__)):
            return _refusal(what, _LEAVE_OUT)
    return None


def _refusal(what: str, way_out: str) -> Reducer:
    def refuse(dump: DumpState, obj: Any) -> Any:
        raise anypickle.DumpError(f"{what} belongs to this process\n{way_out}")

    return refuse


def _reduce_stream(dump: DumpState, stream: Any) -> Any:
    for name in _STREAMS:
        standard = getattr(sys, name, None)
        if stream is standard:
            return pkgutil.resolve_name, (f"sys:{name}",)
        if stream is getattr(standard, "buffer", None):
            return pkgutil.resolve_name, (f"sys:{name}.buffer",)
    if not isinstance(stream, _FILES):
        return NotImplemented
    what = f"the file {stream.name!r}" if hasattr(stream, "name") else "a file"
    return _refusal(what, "Send its path or its contents, and open it where it is used.")(
        dump, stream
    )
