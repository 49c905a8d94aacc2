"""zstd for checkpoints, and the formats that other tools wrap a whole file in."""

import importlib
import sys
from collections.abc import Iterator
from typing import IO, Any

from ... import CorruptPayloadError, IncompatiblePayloadError

_WRAPPERS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}
# pzstd begins with a frame that readers skip.
_WRAPPERS[b"\x50\x2a\x4d\x18"] = "zstd"


def zstd(error_class: type[Exception] = IncompatiblePayloadError) -> Any:
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise error_class(
            f"zstd needs {name}, which is not installed. It is anypickle's extra 'zstd': "
            "pip install backports.zstd"
        ) from error


def wrapper_of(start: bytes) -> str | None:
    return next((name for magic, name in _WRAPPERS.items() if start.startswith(magic)), None)


def unwrap(file: IO[bytes], wrapper: str) -> tuple[IO[bytes], int]:
    """The contents and their size. They are read through once, as the checksum is at the end."""
    module = zstd() if wrapper == "zstd" else importlib.import_module(wrapper.replace("xz", "lzma"))
    file.seek(0)
    contents: IO[bytes] = module.open(file, "rb")
    try:
        size = sum(map(len, _pieces(contents)))
    except Exception as error:  # each library has its own
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise CorruptPayloadError(f"the {wrapper} file is damaged: {error}") from error
    contents.seek(0)
    return contents, size


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")
