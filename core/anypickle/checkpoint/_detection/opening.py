"""Opening a file that may be a checkpoint, a payload or a pickle, compressed or not."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import IO, Literal, NamedTuple

from ... import CorruptPayloadError, LoadError
from ..._backends.payload import is_payload
from .._container.compression import unwrap, wrapper_of
from .._container.layout import is_checkpoint
from .._filesystem.atomic import PathLike
from .scan import Scan, scan
from .signatures import JOBLIB, PLACEHOLDERS, SNIFFED, format_without_signature, other_format

_PROTOCOL_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 10))
# With fewer, ordinary text would pass for the start of a pickle.
_CONVINCING_OPCODES = 3


class ForeignFileError(LoadError):
    """The file is another tool's."""

    #: Whether it stands in place of a file that is whole somewhere else.
    is_placeholder = False


class UnknownFileError(CorruptPayloadError):
    """Nothing about the file is familiar."""


class OpenedFile(NamedTuple):
    file: IO[bytes]
    size: int
    kind: Literal["checkpoint", "payload", "pickle"]
    #: What the whole file is compressed with.
    wrapper: str | None


@contextlib.contextmanager
def open_file(path: PathLike) -> Iterator[OpenedFile]:
    """Any `LoadError` in the block gets the path in its message."""
    name = os.fsdecode(path)
    try:
        with contextlib.ExitStack() as stack:
            if not stat.S_ISREG((info := os.stat(name)).st_mode):
                is_folder = stat.S_ISDIR(info.st_mode)
                hint = "a folder. For a series, use Checkpoints(folder).load_latest()"
                raise foreign(hint if is_folder else "a pipe or a device. Use anypickle.load")
            file: IO[bytes] = stack.enter_context(open(name, "rb"))
            size, start = os.fstat(file.fileno()).st_size, file.read(SNIFFED)
            wrapper = None if other_format(start, file) else wrapper_of(start)
            if wrapper is not None:
                file, size = unwrap(file, wrapper)
                start = stack.enter_context(file).read(SNIFFED)
            opened = _recognize(file, size, start, name)._replace(wrapper=wrapper)
            opened.file.seek(0)
            yield opened
    except LoadError as error:
        error.args = (f"{name}: {error}",)
        raise


def _recognize(file: IO[bytes], size: int, start: bytes, name: str) -> OpenedFile:
    if not any(start):
        fault = "begins with nothing but zero bytes" if start else "is empty"
        raise CorruptPayloadError(f"the file {fault}, as after a crash or an unfinished copy")
    if is_checkpoint(start):
        return OpenedFile(file, size, "checkpoint", None)
    if is_payload(start):
        return OpenedFile(file, size, "payload", None)
    if what := other_format(start, file):
        raise foreign(what)
    if inner := wrapper_of(start):
        raise foreign(f"a {inner} file that was compressed again. Unpack it once")
    if start.startswith(_PROTOCOL_STARTS):
        return OpenedFile(file, size, "pickle", None)
    # The oldest protocols have no signature, so nothing is run until all of it makes sense.
    file.seek(0)
    found = scan(file, size)
    _refuse_joblib(found)
    if found.fault is None and (found.opcode_count >= _CONVINCING_OPCODES or is_at_end(file)):
        first_line = start.partition(b"\n")[0]
        if found.protocol == 0 and first_line.endswith(b"\r"):  # Python 2 on Windows, in text mode
            file.seek(0)
            text = file.read().replace(b"\r\n", b"\n")
            return OpenedFile(io.BytesIO(text), len(text), "pickle", None)
        return OpenedFile(file, size, "pickle", None)
    if found.opcode_count >= _CONVINCING_OPCODES and found.is_truncated:
        raise _damaged_pickle(found)
    if what := format_without_signature(start, name):
        raise foreign(what)
    raise UnknownFileError(
        f"the file is no checkpoint or pickle, or is damaged: it begins with {start[:16]!r}"
    )


def scan_whole_pickle(opened: OpenedFile) -> Scan:
    opened.file.seek(0)
    found = scan(opened.file, opened.size)
    _refuse_joblib(found)
    if found.fault is not None:
        raise _damaged_pickle(found)
    return found


def is_at_end(file: IO[bytes]) -> bool:
    """An editor may add a newline, and a tape or a block device zeros."""
    return not any(piece.strip(b" \t\r\n\0") for piece in iter(lambda: file.read(1 << 16), b""))


def foreign(what: str) -> ForeignFileError:
    error = ForeignFileError(f"this is no checkpoint or pickle, but {what}.")
    error.is_placeholder = what.startswith(PLACEHOLDERS)
    return error


def _refuse_joblib(found: Scan) -> None:
    if any("joblib.numpy_pickle" in name for name in found.names):
        raise foreign(JOBLIB)


def _damaged_pickle(found: Scan) -> CorruptPayloadError:
    return CorruptPayloadError(f"the pickle is damaged: {found.fault}. Use another copy of it.")
