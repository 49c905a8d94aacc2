"""The standard library's openers of compressed files, which before 3.14 lack zstd."""

import importlib
import sys
from typing import IO, Any

from ._errors import IncompatiblePayloadError


def zstd(error_class: type[Exception] = IncompatiblePayloadError) -> Any:
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise error_class(
            f"zstd needs {name}, which is not installed. It is anypickle's extra 'zstd': "
            "pip install backports.zstd"
        ) from error


def open_compressed(
    file: Any, method: str, error_class: type[Exception] = IncompatiblePayloadError
) -> IO[bytes]:
    """`method` is "gzip", "bz2", "xz" or "zstd". `error_class` is for a missing library."""
    if method != "zstd":
        return importlib.import_module(method.replace("xz", "lzma")).open(file, "rb")  # type: ignore[no-any-return]
    # Unless it is told, zstd refuses what `--long` has packed.
    window = zstd(error_class).DecompressionParameter.window_log_max
    return zstd().open(file, "rb", options={window: window.bounds()[1]})  # type: ignore[no-any-return]


def raise_if_out_of_memory(error: Exception) -> None:
    """Raise a `MemoryError` if that is why a decompressor failed, which is no sign of damage."""
    if isinstance(error, MemoryError):
        raise error
    if "Allocation error" in str(error) or "Unable to create ZSTD" in str(error):
        raise MemoryError(f"there is too little memory to decompress: {error}") from error
