"""Reading and verifying the sections of a checkpoint."""

import contextlib
import hashlib
import mmap
import os
import sys
import threading
from collections.abc import Callable
from typing import IO, Any

from xxhash import xxh3_64_intdigest

from ..._compression import raise_if_out_of_memory, zstd
from .keys import wrong_signature
from .layout import Block, Index, damaged
from .progress import ProgressMeter

_HUGE_PAGE = 1 << 21
# Python has named it only since 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0) or (
    {"x86_64": 0x4000, "aarch64": 0x4000, "ppc64le": 0x40}.get(os.uname().machine, 0)
    if sys.platform == "linux"
    else 0
)
_MOST_THREADS, _BLOCKS_PER_THREAD = 4, 8


class SectionReader:
    def __init__(self, file: IO[bytes], index: Index, is_on_disk: bool) -> None:
        """Unless the file `is_on_disk`, it is read from start to end, and never goes back."""
        self._file, self._index, self._is_on_disk = file, index, is_on_disk
        self._can_share = is_on_disk and hasattr(os, "preadv")

    def read(self, meter: ProgressMeter, *, maps: bool, verifies: bool) -> list[memoryview]:
        mapped = None
        if maps and self._is_on_disk:
            mapped = _map(self._file.fileno())
        sections: list[memoryview] = []
        steps = []
        for blocks in self._index.sections:
            size, start = sum(block.size for block in blocks), blocks[0].offset
            is_compressed = any(block.stored_size < block.size for block in blocks)
            if mapped is not None and sections and not is_compressed:
                memory, is_filled = mapped[start : start + size], True
            else:
                memory, is_filled = _allocate(size), False
            sections.append(memory)
            for block in blocks:
                steps.append((block, memory[: block.size], is_filled))
                memory = memory[block.size :]

        def take(block: Block, memory: memoryview, is_filled: bool) -> None:
            self._check_padding(block)
            if not is_filled:
                self._fill(block, memory, verifies)
            elif verifies:
                _check(block, memory)
            meter.advance(block.size)

        self._run(take, steps)
        last = steps[-1][0]
        self._file.seek(last.offset + last.stored_size)  # for the caller's next read
        return sections

    def verify(self) -> None:
        """Check every byte, and keep none."""

        def check(block: Block) -> None:
            self._check_padding(block)
            _check(block, self._stored(block.offset, block.stored_size))

        self._run(check, [(block,) for section in self._index.sections for block in section])

    def _fill(self, block: Block, memory: memoryview, verifies: bool) -> None:
        if block.stored_size == block.size:
            self._read_into(memory, block.offset)
            if verifies:
                _check(block, memory)
            return
        stored, library = self._stored(block.offset, block.stored_size), zstd()
        _check(block, stored)
        try:
            data = library.ZstdDecompressor().decompress(stored, max_length=block.size + 1)
        except library.ZstdError as error:
            raise_if_out_of_memory(error)
            raise damaged(f"a block does not decompress ({error})") from error
        if len(data) != block.size:
            raise damaged("a block does not decompress to its size")
        memory[:] = data

    def _check_padding(self, block: Block) -> None:
        offset, size = self._index.gaps[block.section]
        if offset + size == block.offset and any(self._stored(offset, size)):
            raise damaged("its padding is not blank")

    def _stored(self, offset: int, size: int) -> memoryview:
        memory = memoryview(bytearray(size))
        self._read_into(memory, offset)
        return memory

    def _read_into(self, memory: memoryview, offset: int) -> None:
        file: Any = self._file
        while memory:
            if self._can_share:
                count = os.preadv(file.fileno(), [memory], offset)
            else:
                file.seek(offset)
                count = file.readinto(memory)
            if not count:
                raise damaged("it is truncated, or became shorter while it was read")
            memory, offset = memory[count:], offset + count

    def _run(self, function: Callable[..., None], calls: list[Any]) -> None:
        """Reading and hashing release the GIL. An executor would refuse work during `atexit`."""
        errors: list[BaseException] = []

        def work(share: list[Any]) -> None:
            try:
                for arguments in share:
                    if not errors:
                        function(*arguments)
            except BaseException as error:
                errors.append(error)

        count = min(os.cpu_count() or 1, _MOST_THREADS, len(calls) // _BLOCKS_PER_THREAD)
        step = -(-len(calls) // (count if count and self._can_share else 1))
        threads, own = [], calls[:step]
        for start in range(step, len(calls), step):
            thread = threading.Thread(target=work, args=(calls[start : start + step],))
            try:
                thread.start()
                threads.append(thread)
            except RuntimeError:  # no more threads can be had
                own += calls[start : start + step]
        work(own)
        for thread in threads:
            thread.join()
        if errors:
            raise errors.pop(0)


def _check(block: Block, stored: memoryview) -> None:
    if xxh3_64_intdigest(stored) != block.checksum:
        raise damaged(f"the checksum of the block at byte {block.offset:,} does not match")
    if block.digest and hashlib.sha256(stored).digest() != block.digest:
        raise wrong_signature()


def _map(descriptor: int) -> memoryview:
    """Linux would set memory aside for a copy of every page, and refuse more than there is."""
    if not _NO_RESERVE:
        return memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    return memoryview(mmap.mmap(descriptor, 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE))


def _allocate(size: int) -> memoryview:
    """A large `bytearray` is zeroed first, in small pages, which takes as long as the read."""
    if size < _HUGE_PAGE or not hasattr(mmap, "MAP_PRIVATE"):
        return memoryview(bytearray(size))
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # only advice, which only Linux takes
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)
