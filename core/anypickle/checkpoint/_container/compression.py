"""The formats that other tools wrap a whole file in."""

from collections.abc import Iterator
from typing import IO

from ... import CorruptPayloadError
from ..._compression import open_compressed, raise_if_out_of_memory

_WRAPPERS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}
# pzstd begins with a frame that readers skip.
_WRAPPERS[b"\x50\x2a\x4d\x18"] = "zstd"


def wrapper_of(start: bytes) -> str | None:
    return next((name for magic, name in _WRAPPERS.items() if start.startswith(magic)), None)


def unwrap(file: IO[bytes], wrapper: str) -> tuple[IO[bytes], int]:
    """The contents and their size. They are read through once, as the checksum is at the end."""
    file.seek(0)
    source = _Source(file)
    contents = open_compressed(source, wrapper)
    try:
        size = sum(map(len, _pieces(contents)))
    except Exception as error:  # each library has its own
        if error is source.error:
            raise
        raise_if_out_of_memory(error)
        raise CorruptPayloadError(f"the {wrapper} file is damaged: {error}") from error
    contents.seek(0)
    return contents, size


class _Source:
    """A file that notes its own error, as of a disk or a network, which is no sign of damage."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.seekable = file, file.seek, file.seekable
        self.error: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:
            self.error = error
            raise


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")
