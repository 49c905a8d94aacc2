"""The layout of a checkpoint. docs/format.md specifies it byte by byte."""

import json
import struct
from typing import IO, Any, NamedTuple

from xxhash import xxh3_64_intdigest

from ... import CorruptPayloadError, IncompatiblePayloadError
from ..._backends.payload import CHECKPOINT_MAGIC
from ..._io.streams import read_up_to

MAGIC = CHECKPOINT_MAGIC
VERSION = 1
ALIGNMENT = 64
BLOCK_SIZE = 1 << 20
LARGEST_METADATA, MOST_BLOCKS = 1 << 24, 1 << 24
# What zstd reaches on a run of one byte.
_BEST_RATIO = 1 << 15

# Magic, version, metadata size, block count, file size, index checksum. Then its own checksum.
_HEADER = struct.Struct("<8sQQQQQ")
_CHECK = struct.Struct("<Q")
# Section, size, stored size, checksum
_BLOCK = struct.Struct("<IIIQ")
_INDEX_START = _HEADER.size + _CHECK.size


class Block(NamedTuple):
    """A piece of a section, with a checksum of its own."""

    #: 0 is the payload, and the others are its buffers.
    section: int
    size: int
    #: Less than `size` if it is compressed.
    stored_size: int
    checksum: int
    offset: int


class Index(NamedTuple):
    """A checkpoint's metadata, and where its blocks are."""

    metadata: Any
    sections: list[list[Block]]
    #: The offset and size of the padding before each section.
    gaps: list[tuple[int, int]]


def is_checkpoint(start: bytes) -> bool:
    """With some allowance, so that a damaged checkpoint does not pass for another format."""
    wrong = sum(seen != due for seen, due in zip(start, MAGIC, strict=False))
    return wrong <= (2 if len(start) >= len(MAGIC) else 0)


def index_size(metadata_size: int, block_count: int) -> int:
    return _INDEX_START + metadata_size + block_count * _BLOCK.size


def pack_index(metadata: bytes, blocks: list[Block], file_size: int) -> bytes:
    index = metadata + b"".join(_BLOCK.pack(*block[:4]) for block in blocks)
    checksum = xxh3_64_intdigest(index)
    header = _HEADER.pack(MAGIC, VERSION, len(metadata), len(blocks), file_size, checksum)
    return header + _CHECK.pack(xxh3_64_intdigest(header)) + index


def read_index(file: IO[bytes], file_size: int | None, is_shared: bool = False) -> Index:
    """Nothing is allocated for a size until that has been checked against `file_size`, if known.

    In a file that `is_shared`, other data may follow.
    """
    file.seek(0)
    header, check = file.read(_HEADER.size), file.read(_CHECK.size)
    if len(check) < _CHECK.size:
        raise damaged("it ends inside its header")
    magic, version, metadata_size, block_count, claimed_size, checksum = _HEADER.unpack(header)
    if check != _CHECK.pack(xxh3_64_intdigest(header)) or magic != MAGIC or not version:
        raise damaged("its header's checksum does not match")
    if version > VERSION:
        raise IncompatiblePayloadError(
            f"the checkpoint has format version {version}, which is newer than this anypickle "
            f"reads ({VERSION}). Upgrade anypickle."
        )
    if file_size is None or (is_shared and file_size > claimed_size):
        file_size = claimed_size
    if claimed_size != file_size:
        fault = "truncated" if file_size < claimed_size else "too long"
        raise damaged(f"it is {fault}, with {file_size:,} bytes in place of {claimed_size:,}")
    end = index_size(metadata_size, block_count)
    if metadata_size > LARGEST_METADATA or not 0 < block_count <= MOST_BLOCKS or end > file_size:
        raise damaged("the sizes in its header are impossible")
    index = read_up_to(file, end - _INDEX_START)
    if len(index) < end - _INDEX_START:
        raise damaged("it is truncated")
    if xxh3_64_intdigest(index) != checksum:
        raise damaged("the checksum of its metadata and table does not match")
    try:
        metadata = json.loads(index[:metadata_size].decode())
    except (ValueError, RecursionError) as error:
        raise damaged("its metadata is not JSON") from error
    return Index(metadata, *_lay_out(bytes(index[metadata_size:]), end, file_size))


def _lay_out(
    table: bytes, offset: int, file_size: int
) -> tuple[list[list[Block]], list[tuple[int, int]]]:
    sections: list[list[Block]] = []
    gaps = []
    for section, size, stored_size, checksum in _BLOCK.iter_unpack(table):
        if section == len(sections):
            sections.append([])
            gaps.append((offset, -offset % ALIGNMENT))
            offset += gaps[-1][1]
        if section != len(sections) - 1 or not 0 < stored_size <= size <= BLOCK_SIZE:
            raise damaged("its table is impossible")
        if size > stored_size * _BEST_RATIO or offset + stored_size > file_size:
            raise damaged("its table claims more than the file can hold")
        sections[-1].append(Block(section, size, stored_size, checksum, offset))
        offset += stored_size
    if offset != file_size:
        raise damaged("its table does not cover the file")
    return sections, gaps


def damaged(reason: str) -> CorruptPayloadError:
    return CorruptPayloadError(f"the checkpoint is damaged: {reason}. Use another copy of it.")
