"""`save`, which writes an object and its arrays as a checkpoint."""

import functools
import json
import os
import sys
import warnings
from contextvars import ContextVar
from typing import Any

from .. import DumpError, describe
from .._compression import zstd
from .._scope import call_with
from .._switch.selection import Choice, chosen_or_current
from ._arrays import ArrayReducers
from ._container.layout import LARGEST_METADATA
from ._container.progress import Progress, ProgressMeter
from ._container.writing import BlockWriter, Compressor
from ._jsonable import TooLarge, to_json
from ._places import PathOrFile, Place, StorageOptions, place_of

Compress = bool | int | str | None

#: True while the object of a checkpoint is being pickled.
is_saving: ContextVar[bool] = ContextVar("anypickle.is_saving", default=False)


def save(
    obj: Any,
    path: PathOrFile,
    *,
    backend: Choice | None = None,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write a checkpoint. Whatever happens, `path` is afterwards the old file or the new one.

    It may be a URL, with fsspec's `storage_options`, or a binary file object, which need not seek.
    `compress` is True, "zstd" or a zstd level. `metadata` goes through `jsonable`.
    """
    place = place_of(path, storage_options)
    if write_checkpoint(obj, place, backend, metadata, compress, progress):
        warn_of_bytecode(place)


def write_checkpoint(
    obj: Any,
    place: Place,
    backend: Choice | None = None,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
) -> bool:
    """Returns whether the file holds bytecode."""
    if obj is sys.modules["__main__"]:
        raise DumpError(
            "the module __main__ would be saved as its name, without its variables. "
            "Save a dict of the variables that you need."
        )
    compressor, encoded = _compressor(compress), _encode(metadata)
    reducers = ArrayReducers()
    try:
        payload = call_with(is_saving, True, reducers.dump, obj, chosen_or_current(backend))
        sections: list[list[Any]] = [payload, *([buffer] for buffer in reducers.buffers)]
    finally:
        vars(reducers).clear()  # its reducers refer back to it, and it to the arrays
    writer = BlockWriter(encoded, sections, compressor)
    with ProgressMeter(progress, f"Saving {os.path.basename(place.name)}", writer.total) as meter:
        place.write(writer, meter)
    return describe(payload[0]).has_bytecode


def warn_of_bytecode(place: Place) -> None:
    warnings.warn(
        f"{place.name} holds bytecode, so it is tied to this Python version. To avoid that, "
        "define its functions and classes in an importable module, or save plain data such as a "
        'state_dict(). anypickle.explain(obj, backend="auto(code=source)") shows the cause.',
        UserWarning,
        stacklevel=3,
    )


def _compressor(compress: Compress) -> Compressor | None:
    if compress is None or compress is False or compress == 0:
        return None
    level = 3 if compress is True or compress == "zstd" else compress
    if type(level) is not int or not 1 <= level <= 22:
        raise ValueError(f"compress must be True, 'zstd' or a level from 1 to 22, not {compress!r}")
    return functools.partial(zstd(DumpError).compress, level=level)


def _encode(metadata: Any) -> bytes:
    try:
        plain = {} if metadata is None else to_json(metadata, "metadata", LARGEST_METADATA)
        if len(encoded := json.dumps(plain).encode()) <= LARGEST_METADATA:
            return encoded
        size = f"{len(encoded):,}"
    except TooLarge:
        size = "too many"
    raise DumpError(
        f"the metadata takes {size} bytes, and may take {LARGEST_METADATA:,}. "
        "Save large values as part of the object."
    )
