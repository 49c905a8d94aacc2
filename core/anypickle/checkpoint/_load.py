"""`load` and `read_metadata`, for checkpoints and for the files of other picklers."""

import logging
import os
from typing import Any

from .. import Backend, CorruptPayloadError, LoadError
from .._allowlist.allow_list import Allow, restricted
from .._backends.payload import Header, is_payload, split
from .._io.headerless import load_headerless
from .._io.reading import load_payload, read_payload
from .._io.streams import Replay
from .._switch.selection import Choice, chosen_or_none
from ._container.layout import Index, damaged, read_index
from ._container.progress import Progress, ProgressMeter
from ._container.sections import SectionReader
from ._detection.opening import OpenedFile, is_at_end, open_file, scan_whole_pickle
from ._filesystem.atomic import PathLike

logger = logging.getLogger("anypickle.checkpoint")

_MAKERS_OF_FUNCTIONS = {"_create_code", "_make_function", "_make_skel_func"}


def load(
    path: PathLike,
    *,
    backend: Choice | None = None,
    allow: Allow | None = None,
    mmap: bool = False,
    verify: bool = True,
    progress: Progress = None,
    encoding: str = "latin1",
) -> Any:
    """The object in a checkpoint, or in a file that pickle, dill or `anypickle.dump` wrote.

    With `mmap`, large arrays are copy-on-write views of the file. `verify=False` skips their
    checksums. `encoding` is for Python 2's strings. `backend` and `allow` are as in `loads`.
    """
    return restricted(allow, _load, path, chosen_or_none(backend), mmap, verify, progress, encoding)


def _load(
    path: PathLike,
    pinned: Backend | None,
    mmap: bool,
    verify: bool,
    progress: Progress,
    encoding: str,
) -> Any:
    label = f"Loading {os.path.basename(os.fsdecode(path))}"
    with open_file(path) as opened:
        if opened.kind == "checkpoint":
            index = read_index(opened.file, opened.size)
            total = sum(block.size for section in index.sections for block in section)
            with ProgressMeter(progress, label, total) as meter:
                payload, *buffers = reader_of(opened, index).read(meter, maps=mmap, verifies=verify)
            return _decode(*split_payload(payload), pinned, buffers)
        with ProgressMeter(progress, label, opened.size) as meter:
            if opened.kind == "payload":
                header, body = read_payload(opened.file, bytearray())
                _check_alone(opened)
                obj = _decode(header, body, pinned, [])
            else:
                obj = _load_pickle(opened, pinned, encoding)
            meter.advance(opened.size)
        return obj


def read_metadata(path: PathLike) -> Any:
    """A checkpoint's metadata, or `{}` if the file has none. No object is loaded."""
    with open_file(path) as opened:
        return read_index(opened.file, opened.size).metadata if opened.kind == "checkpoint" else {}


def reader_of(opened: OpenedFile, index: Index) -> SectionReader:
    return SectionReader(opened.file, index, is_on_disk=opened.wrapper is None)


def split_payload(payload: memoryview) -> tuple[Header, memoryview]:
    if not is_payload(payload):
        raise damaged("its first section is no payload")
    return split(payload)


def _decode(
    header: Header, body: memoryview, pinned: Backend | None, buffers: list[memoryview]
) -> Any:
    try:
        return load_payload(header, body, pinned, {"buffers": buffers})
    except CorruptPayloadError as error:
        raise _whole_but(error) from error


def _load_pickle(opened: OpenedFile, pinned: Backend | None, encoding: str) -> Any:
    names: set[str] = set()
    try:
        obj = load_headerless(Replay(b"", opened.file), pinned, {"encoding": encoding}, names)
    except LoadError as error:
        # Only now, since a scan takes ten times as long as a load.
        scan_whole_pickle(opened)
        if isinstance(error, CorruptPayloadError):
            raise _whole_but(error.__cause__ or error) from error
        raise
    if not is_at_end(opened.file):
        scan_whole_pickle(opened)
        _check_alone(opened)
    if names & _MAKERS_OF_FUNCTIONS:
        logger.warning(
            "%s holds bytecode but does not say of which Python. If another version wrote it, "
            "calling its functions can crash this one.",
            getattr(opened.file, "name", "The file"),
        )
    return obj


def _check_alone(opened: OpenedFile) -> None:
    if not is_at_end(opened.file):
        raise LoadError(
            "more data follows the first object. To read objects one by one, open the file and "
            "call anypickle.load for each."
        )


def _whole_but(error: BaseException) -> LoadError:
    """It must not count as damage, for which callers start afresh and overwrite the file."""
    return LoadError(f"the file is whole, but loading it failed: {error}")
