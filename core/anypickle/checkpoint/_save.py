"""`save`, which writes an object and its arrays as a checkpoint."""

import contextlib
import functools
import json
import os
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any

from xxhash import xxh3_64_intdigest

from .. import DumpError, describe
from .._backends.backend import Bytes
from .._switch.selection import Choice, chosen_or_current
from ._arrays import ArrayReducers
from ._container import layout
from ._container.compression import zstd
from ._container.layout import Block
from ._container.progress import Progress, ProgressMeter
from ._filesystem.atomic import PathLike, atomic_write
from ._jsonable import to_json

Compress = bool | int | str | None

_WRITE_BACK_STEP = 1 << 23


def save(
    obj: Any,
    path: PathLike,
    *,
    backend: Choice | None = None,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
) -> None:
    """Write a checkpoint. Whatever happens, `path` is afterwards the old file or the new one.

    `compress` is True, "zstd" or a zstd level. `metadata` goes through `jsonable`.
    """
    if write_checkpoint(obj, path, backend, metadata, compress, progress):
        warn_of_bytecode(path)


def write_checkpoint(
    obj: Any,
    path: PathLike,
    backend: Choice | None = None,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
) -> bool:
    """Returns whether the file holds bytecode."""
    name = os.path.basename(os.fsdecode(path))
    compressor, encoded = _compressor(compress), _encode(metadata)
    reducers = ArrayReducers()
    try:
        payload = reducers.dump(obj, chosen_or_current(backend))
        pieces = list(_split([payload, *([buffer] for buffer in reducers.buffers)]))
    finally:
        vars(reducers).clear()  # its reducers refer back to it, and it to the arrays
    if len(pieces) > layout.MOST_BLOCKS:
        raise DumpError(f"a checkpoint holds at most {layout.MOST_BLOCKS:,} blocks. Split it.")
    total = sum(len(piece) for _, piece in pieces)
    with ProgressMeter(progress, f"Saving {name}", total) as meter, atomic_write(path) as file:
        _write(file, encoded, pieces, compressor, meter)
    return describe(payload[0]).has_bytecode


def warn_of_bytecode(path: PathLike) -> None:
    warnings.warn(
        f"{os.fsdecode(path)} holds bytecode, so it is tied to this Python version. To avoid that, "
        "define its functions and classes in an importable module, or save plain data such as a "
        "state_dict(). anypickle.explain(obj) shows what travels by value.",
        UserWarning,
        stacklevel=3,
    )


def _compressor(compress: Compress) -> Callable[[Bytes], bytes] | None:
    if compress is None or compress is False or compress == 0:
        return None
    level = 3 if compress is True or compress == "zstd" else compress
    if type(level) is not int or not 1 <= level <= 22:
        raise ValueError(f"compress must be True, 'zstd' or a level from 1 to 22, not {compress!r}")
    return functools.partial(zstd(DumpError).compress, level=level)


def _encode(metadata: Any) -> bytes:
    encoded = json.dumps({} if metadata is None else to_json(metadata, "metadata")).encode()
    if len(encoded) > layout.LARGEST_METADATA:
        raise DumpError(
            f"the metadata takes {len(encoded):,} bytes, and may take "
            f"{layout.LARGEST_METADATA:,}. Save large values as part of the object."
        )
    return encoded


def _split(sections: list[list[Any]]) -> Iterator[tuple[int, memoryview]]:
    for number, section in enumerate(sections):
        for view in (memoryview(chunk) for chunk in section):
            for start in range(0, len(view), layout.BLOCK_SIZE):
                yield number, view[start : start + layout.BLOCK_SIZE]


def _write(
    file: IO[bytes],
    metadata: bytes,
    pieces: list[tuple[int, memoryview]],
    compressor: Callable[[Bytes], bytes] | None,
    meter: ProgressMeter,
) -> None:
    blocks: list[Block] = []
    started = 0
    offset = file.write(bytes(layout.index_size(len(metadata), len(pieces))))
    for section, piece in pieces:
        if not blocks or section != blocks[-1].section:
            offset += file.write(bytes(-offset % layout.ALIGNMENT))
        stored: Any = piece if compressor is None else min(piece, compressor(piece), key=len)
        # Block by block, so that the write finds in the cache what the hash has just read.
        blocks.append(Block(section, len(piece), len(stored), xxh3_64_intdigest(stored), offset))
        offset += file.write(stored)
        meter.advance(len(piece))
        if offset - started >= _WRITE_BACK_STEP:
            _start_writing_back(file, started, offset - started)
            started = offset
    file.seek(0)
    file.write(layout.pack_index(metadata, blocks, offset))


def _start_writing_back(file: IO[bytes], offset: int, size: int) -> None:
    """On Linux this advice sets the disk to work, so that little is left for the fsync."""
    with contextlib.suppress(AttributeError, OSError):
        os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_DONTNEED)
