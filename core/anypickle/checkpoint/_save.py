"""`save`, which writes an object and its arrays as a checkpoint."""

import functools
import json
import os
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .. import Backend, DumpError, describe
from .._compression import zstd
from .._hooks.once import Destination, RunOnce
from .._scope import call_with
from .._switch.selection import Choice, chosen_or_current
from ._code.noting import CheckpointReducers
from ._container.keys import Key, Keys
from ._container.layout import LARGEST_METADATA
from ._container.manifest import Manifest
from ._container.progress import Progress, ProgressMeter
from ._container.writing import BlockWriter, Compressor
from ._jsonable import TooLarge, to_json
from ._places import PathOrFile, Place, StorageOptions, place_of

Compress = bool | int | str | None
#: A checkpoint's sections, each in pieces, and its manifest.
Serialized = tuple[list[list[Any]], Manifest]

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
    key: Key = None,
    storage_options: StorageOptions = None,
) -> None:
    """Write a checkpoint. Whatever happens, `path` is afterwards the old file or the new one.

    It may be a URL, with fsspec's `storage_options`, or a binary file object, which need not seek.
    `compress` is True, "zstd" or a zstd level. `metadata` goes through `jsonable`.
    `key` signs the file: 16 or more random bytes, or a list of such keys, of which the first signs.
    """
    place = place_of(path, storage_options)
    if write_checkpoint(obj, place, backend, metadata, compress, progress, key):
        warn_of_bytecode(place)


def write_checkpoint(
    obj: Any,
    place: Place,
    backend: Choice | None = None,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
    key: Key = None,
    serialize: Callable[[Any, Backend], Serialized] | None = None,
) -> bool:
    """Write a checkpoint, and return whether it holds bytecode."""
    if obj is sys.modules["__main__"]:
        raise DumpError(
            "the module __main__ would be saved as its name, without its variables. "
            "Use checkpoint.save_session(path) and checkpoint.load_session(path)."
        )
    compressor, encoded, keys = _compressor(compress), _encode(metadata), Keys.given_as(key)
    sections, manifest = (serialize or serialized)(obj, chosen_or_current(backend))
    if keys is not None:
        keys.check_absent([*sections[0], encoded])
    writer = BlockWriter(encoded, manifest.encode(), sections, compressor, keys)
    with ProgressMeter(progress, f"Saving {os.path.basename(place.name)}", writer.total) as meter:
        place.write(writer, meter)
    return describe(sections[0][0]).has_bytecode


def serialized(
    obj: Any,
    chosen: Backend,
    destination: Destination = CheckpointReducers.destination,
    once: RunOnce | None = None,
    root: str = "obj",
) -> Serialized:
    reducers = CheckpointReducers()
    reducers.destination = destination
    try:
        payload = call_with(is_saving, True, reducers.dump, obj, chosen, None, root, once)
        return [payload, *([buffer] for buffer in reducers.buffers)], reducers.manifest()
    finally:
        vars(reducers).clear()  # its reducers refer back to it, and it to the arrays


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
