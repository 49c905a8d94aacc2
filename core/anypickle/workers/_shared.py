"""`shared`: an object's arrays in one file that all local workers map."""

import ctypes
import mmap
import os
import pickle
import tempfile
from typing import IO, Any, NoReturn

from .. import DumpError, LoadError, current_backend, loads
from .._hooks.once import Destination
from ..checkpoint._arrays import ArrayReducers
from ._transport.message import OnThisMachine

_ALIGNMENT, _TOKEN_SIZE = 64, 16
_ON_OTHER_MACHINES = "Use the engine's own way, such as Dask's client.scatter or Spark's broadcast."


def shared(obj: Any) -> "Shared":
    """Return a context manager that puts an object's arrays, frames and tensors in shared memory.

    Pass what it yields to local workers in place of `obj`. A task then receives the object as it
    was at the start of the block, with read-only arrays. The memory is freed when the block ends.
    """
    return Shared(obj)


class Shared(OnThisMachine):
    """What stands for a shared object in a call."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "Shared":
        if self._file is not None:
            raise ValueError("this object is shared already")
        writer = _Writer()
        payload = b"".join(writer.dump(self._obj, current_backend()))
        # Linux can open a file that has no name, so a killed owner leaves nothing behind.
        is_nameless = os.path.isdir(folder := f"/proc/{os.getpid()}/fd")
        make: Any = tempfile.TemporaryFile if is_nameless else tempfile.NamedTemporaryFile
        file, token, spans = make(prefix="anypickle-shared-"), os.urandom(_TOKEN_SIZE), []
        try:
            file.write(token)
            for data in memoryview(payload), *writer.buffers:
                start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
                spans.append((start, start + file.write(data), isinstance(data.obj, ctypes.Array)))
            table = file.tell()
            pickle.dump(spans, file)
            file.flush()
        except BaseException:
            file.close()
            raise
        finally:
            vars(writer).clear()  # its reducers refer back to it, and it to the arrays
        self._file = file
        self._place = f"{folder}/{file.fileno()}" if is_nameless else file.name, token, table
        return self

    def __exit__(self, *exc_info: object) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file is None:
            raise DumpError("it is outside its `with shared(...)` block\nSubmit inside the block.")
        return load_shared, self._place

    def refuse(self) -> NoReturn:
        raise DumpError(f"shared memory does not reach another machine\n{_ON_OTHER_MACHINES}")


class _Writer(ArrayReducers):
    smallest_buffer = 1
    destination = Destination()


def load_shared(path: str, token: bytes, table: int) -> Any:
    try:
        with open(path, "rb") as file:
            # Private, so that nothing which gets round the flags can change another worker's data.
            memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    except (OSError, ValueError):
        memory = memoryview(b"")
    if memory[:_TOKEN_SIZE] != token:
        raise LoadError(
            "the shared object is not here. Either its `with` block ended before this task began, "
            f"so wait for the results inside it, or this is another machine. {_ON_OTHER_MACHINES}"
        )
    spans = pickle.loads(memory[table:])
    payload, *buffers = (
        memory[start:end] if is_tensor else memory[start:end].toreadonly()
        for start, end, is_tensor in spans
    )
    if not any(is_tensor for *_, is_tensor in spans):
        return loads(payload, buffers=buffers)
    import torch

    with torch.inference_mode():  # whose tensors are the only ones that refuse to be changed
        return loads(payload, buffers=buffers)
