"""Reading and verifying the sections of a checkpoint."""

import contextlib
import mmap
import os
import threading
from collections.abc import Callable
from typing import IO, Any

from xxhash import xxh3_64_intdigest

from .compression import zstd
from .layout import Block, Index, damaged
from .progress import ProgressMeter

_HUGE_PAGE = 1 << 21
_MOST_THREADS, _BLOCKS_PER_THREAD = 4, 8


class SectionReader:
    def __init__(self, file: IO[bytes], index: Index, is_on_disk: bool) -> None:
        """`is_on_disk` is false for a checkpoint that someone compressed as a whole."""
        self._file, self._index, self._is_on_disk = file, index, is_on_disk
        self._can_share = is_on_disk and hasattr(os, "preadv")

    def read(self, meter: ProgressMeter, *, maps: bool, verifies: bool) -> list[memoryview]:
        mapped = None
        if maps and self._is_on_disk:
            mapped = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_COPY))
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
            if not is_filled:
                self._fill(block, memory, verifies)
            elif verifies:
                _check(block, memory)
            meter.advance(block.size)

        self._run(take, steps)
        self._check_padding()
        return sections

    def verify(self) -> None:
        """Check every byte, and keep none."""
        blocks = [(block,) for section in self._index.sections for block in section]
        self._run(
            lambda block: _check(block, self._stored(block.offset, block.stored_size)), blocks
        )
        self._check_padding()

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
            raise damaged(f"a block does not decompress ({error})") from error
        if len(data) != block.size:
            raise damaged("a block does not decompress to its size")
        memory[:] = data

    def _check_padding(self) -> None:
        if any(any(self._stored(offset, size)) for offset, size in self._index.gaps):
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
                raise damaged("it became shorter while it was read")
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


def _allocate(size: int) -> memoryview:
    """A large `bytearray` is zeroed first, in small pages, which takes as long as the read."""
    if size < _HUGE_PAGE or not hasattr(mmap, "MAP_PRIVATE"):
        return memoryview(bytearray(size))
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # only advice, which only Linux takes
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(memory)
