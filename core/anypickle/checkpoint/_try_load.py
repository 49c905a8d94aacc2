"""`try_load`, and telling a damaged file from one that only cannot be loaded here."""

import contextlib
import errno
import json
import os
import posixpath
import re
import shutil
import struct
import tempfile
import zipfile
from collections.abc import Callable
from pickle import UnpicklingError
from typing import Any

from xxhash import xxh3_64

from .. import CorruptPayloadError, LoadError
from .._errors import summarize
from .._private_apis import numpy, pickle, safetensors, torch
from ._detection.opening import ForeignFileError, UnknownFileError
from ._examine import verify_file
from ._filesystem.atomic import PathLike
from ._filesystem.urls import url_in
from ._load import load, logger
from ._places import Path, StorageOptions, path_of
from ._places.local import LocalPath

_ABOUT_THIS_MACHINE = (ImportError, AttributeError, MemoryError, TypeError)
_ENDS_EARLY = (EOFError, struct.error, json.JSONDecodeError)
# Whole phrases, since a message may also name a class such as TruncatedSVD.
_SAYS_DAMAGED = re.compile(
    "|".join(api.SAYS_DAMAGED for api in (numpy, pickle, safetensors, torch))
)


def try_load(
    path: PathLike,
    default: Any = None,
    *,
    loader: Callable[..., Any] = load,
    storage_options: StorageOptions = None,
    **options: Any,
) -> Any:
    """`loader(path, **options)`, or `default` if the file is missing or damaged.

    A file that is whole but cannot be loaded here raises: starting afresh would overwrite it.
    A damaged one is copied aside. For a URL, another loader gets the path of a temporary copy.
    """
    place = original = path_of(path, storage_options)
    if not place.exists():
        return default
    with contextlib.ExitStack() as stack:
        if loader is not load and not isinstance(place, LocalPath):
            place = _downloaded(place, stack.enter_context(tempfile.TemporaryDirectory()))
        # Another loader gets the path as it was given, unless that is a URL or begins with `~`.
        is_as_given = not url_in(path) and os.fsdecode(path) == place.name
        try:
            source = place if loader is load else path if is_as_given else place.name
            return loader(source, **options)
        except Exception as error:
            is_corrupt = isinstance(error, CorruptPayloadError)
            is_damaged = is_corrupt if loader is load else _is_damaged(place, error)
            if not is_damaged:
                raise
            kept = f" A copy is beside it, as {copy}." if (copy := _copy_aside(original)) else ""
            reason = summarize(error)
            logger.warning("%s is damaged, and was not loaded.%s %s", original.name, kept, reason)
            return default


def _copy_aside(place: Path) -> str | None:
    """Copy a file that the caller's next save would destroy, and return the copy's name."""
    if place.is_read_only():
        return None
    digest, size = xxh3_64(), 0
    with place.reading() as (file, *_):
        while piece := file.read(1 << 20):
            digest.update(piece)
            size += len(piece)
    if not size:
        return None
    # Named by its contents, so that trying again makes no further copies.
    name = f"{os.path.basename(place.name)[:50]}.damaged-{digest.hexdigest()}"
    place.copy_beside(name)
    return name


def _downloaded(place: Path, folder: str) -> LocalPath:
    """Other loaders seek, map the file, read on later, or go by its suffix."""
    copy = LocalPath(folder) / (posixpath.basename(place.name) or "file")
    with place.reading() as (source, *_), open(copy.name, "wb") as file:
        shutil.copyfileobj(source, file)
    return copy


def _is_damaged(path: Path, error: Exception) -> bool:
    """Another loader's error says little, so the file is examined first."""
    code = getattr(error, "errno", None)
    if isinstance(error, _ABOUT_THIS_MACHINE) or code not in (None, errno.EINVAL):
        return False
    try:
        verify_file(path)
    except UnknownFileError:
        pass  # it may be a format that only the loader knows
    except CorruptPayloadError:
        return True
    except ForeignFileError as verdict:
        is_wrong_loader = isinstance(error, UnpicklingError) and not verdict.may_hold_pickles
        if verdict.is_placeholder or is_wrong_loader:
            return False
    except LoadError:
        return False
    else:
        return False
    with path.reading() as (file, *_):
        if b"PK\x03\x04".startswith(file.read(4)):
            return not _is_whole_zip(file)
    return isinstance(error, _ENDS_EARLY) or bool(_SAYS_DAMAGED.search(str(error)))


def _is_whole_zip(file: Any) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            # torch can be told to leave its checksums blank.
            return not any(info.CRC for info in archive.infolist()) or archive.testzip() is None
    except (NotImplementedError, RuntimeError):  # an unknown method, or a password
        return True
    except Exception:
        return False
