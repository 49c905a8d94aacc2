"""The stages that have one input and one output."""

import collections
import heapq
import itertools
import operator
import random
from collections.abc import Callable, Iterator, MappingView
from typing import Any

from xxhash import xxh3_64_intdigest

from .._engine.driving import close, skip_items
from .._engine.remembering import settle_replay
from .._errors import BufferFullError, StateError
from .._memory.encoding import Entries
from .._memory.memory import Memory
from .._pipe import Pipe
from .base import RandomStage, Stage, function, opened, positive

_IN_MEMORY = (list, tuple, str, bytes, set, frozenset, dict, collections.deque, MappingView)
_LONG_RANGE = 1000
# A snapshot before each item would take quadratic time, so a large one serves for several.
_SNAPSHOT_PER_ITEM, _MOST_ITEMS_PER_SNAPSHOT = 20, 1000


class Map(RandomStage):
    def __init__(self, pipe: Pipe[Any], fn: Any, rng: bool, seed: int | None) -> None:
        super().__init__(pipe)
        self.fn, self.rng = function("fn", fn), rng
        self.choose_seed(seed if rng else 0)
        if not rng:
            del self._cursor.arguments["rng"], self._cursor.arguments["seed"]

    def __iter__(self) -> Iterator[Any]:
        fn, cursor = self.fn, self._cursor
        with opened(*self.inputs) as (items,):
            key = self.key() << 64 if self.rng else None
            for item in self.unfinished_and(items):
                try:
                    if key is None:
                        result = fn(item)
                    else:
                        result = fn(item, random.Random(key + cursor.yielded))
                except BaseException:
                    cursor.unfinished = (item,)
                    raise
                yield result

    def __len__(self) -> int:
        return len(self.inputs[0])

    def settings(self) -> dict[str, Any]:
        return {"rng": self.rng, **super().settings()}


class Filter(Stage):
    def __init__(self, pipe: Pipe[Any], fn: Any) -> None:
        super().__init__(pipe)
        self.fn = function("fn", fn)

    def __iter__(self) -> Iterator[Any]:
        fn = self.fn
        with opened(*self.inputs) as (items,):
            for item in self.unfinished_and(items):
                try:
                    is_dropped = not fn(item)
                except BaseException:
                    self._cursor.unfinished = (item,)
                    raise
                if not is_dropped:
                    yield item


def _is_in_memory(results: Any) -> bool:
    is_short_range = type(results) is range and not results[_LONG_RANGE:]
    return is_short_range or isinstance(results, _IN_MEMORY) or hasattr(results, "__array__")


class FlatMap(Stage):
    """A save takes what is left of a list. Of a lazy result, it takes the item and a count.

    Drawing ahead from a generator would change what it gives, as with `itertools.groupby`.
    """

    def __init__(self, pipe: Pipe[Any], fn: Any) -> None:
        super().__init__(pipe)
        self.fn = function("fn", fn)

    def reset(self) -> None:
        self._ready: collections.deque[Any] = collections.deque()
        #: The item whose lazy result is being read, and how many it has given.
        self._item: list[Any] = []
        self._drawn = 0
        #: The function's memory at some earlier time, and the items that it has finished since.
        self._earlier: Memory | None = None
        self._finished: list[Any] = []
        #: Of a loaded state: the entries that take the memory back to that time.
        self._undo: Entries = {}

    def __iter__(self) -> Iterator[Any]:
        with opened(*self.inputs) as (items,):
            yield from self._give_ready()
            if self._item:
                yield from self._read(self._replay())
            is_lazy = True
            for item in self.unfinished_and(items):
                try:
                    if is_lazy:
                        self._note_memory()
                    results = self.fn(item)
                    if _is_in_memory(results):
                        self._ready = collections.deque(results)
                        is_lazy, self._earlier = False, None
                    else:
                        if not is_lazy:  # a generator has not begun as yet
                            self._note_memory()
                        results = iter(results)
                        is_lazy, self._item, self._drawn = True, [item], 0
                except BaseException:
                    self._cursor.unfinished = (item,)
                    raise
                yield from self._read(results) if is_lazy else self._give_ready()

    def _give_ready(self) -> Iterator[Any]:
        while self._ready:
            result = self._ready[0]
            del self._ready[0]
            yield result

    def _note_memory(self) -> None:
        earlier, memory = self._earlier, self._cursor.memory
        due = 0 if earlier is None else earlier.size // _SNAPSHOT_PER_ITEM
        if len(self._finished) >= min(due, _MOST_ITEMS_PER_SNAPSHOT):
            self._earlier, self._finished = memory and memory.anew(), []

    def _read(self, results: Iterator[Any]) -> Iterator[Any]:
        try:
            for result in results:
                self._drawn += 1
                yield result
        finally:
            close(results)
        self._finished += self._item
        self._item, self._drawn = [], 0

    def _replay(self) -> Iterator[Any]:
        """Return the lazy result that was being read, at its position, by calling `fn` again."""
        memory, undo, self._undo = self._cursor.memory, self._undo, {}
        if self._earlier is not None:  # a branch left this pass, and another goes on with it
            undo = self._earlier.changes(backwards=True)
        if memory is not None:
            saved = memory.changes()
            memory.put(undo)
            self._earlier, start = memory.anew(), memory.changes()
        for item in self._finished:
            collections.deque(self.fn(item), 0)
        results: Iterator[Any] = iter(self.fn(self._item[0]))
        skip_items(self, results, self._drawn)
        if memory is not None and (paths := settle_replay(memory, start, saved)):
            raise StateError(
                f"{self!r} cannot be resumed: called again, its function ends with another "
                f"{' and '.join(paths)}. Have it return a list, or pass remember=False."
            )
        return results

    def state_dict(self) -> dict[str, Any]:
        state = {"ready": list(self._ready), "item": self._item.copy(), "drawn": self._drawn}
        is_midway = self._item and self._earlier is not None
        undo = self._earlier.changes(backwards=True) if is_midway else self._undo  # type: ignore[union-attr]
        return state | {"memory": undo, "finished": self._finished.copy()} if undo else state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ready, self._item = collections.deque(state["ready"]), list(state["item"])
        self._drawn, self._undo = operator.index(state["drawn"]), dict(state.get("memory", {}))
        self._earlier, self._finished = None, list(state.get("finished", ()))


class Buffered(Stage):
    def reset(self) -> None:
        self._buffer: Any = []

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "buffer": list(self._buffer)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._buffer = list(state["buffer"])

    def _give_buffer(self) -> Iterator[Any]:
        """Yield what is in the buffer, which is in reverse."""
        while self._buffer:
            item = self._buffer[-1]
            del self._buffer[-1]
            yield item


class Batch(Buffered):
    def __init__(self, pipe: Pipe[Any], batch_size: int, drop_last: bool) -> None:
        super().__init__(pipe)
        self.batch_size, self.drop_last = positive("batch_size", batch_size), drop_last

    def __iter__(self) -> Iterator[Any]:
        size = self.batch_size
        with opened(*self.inputs) as (items,):
            while True:
                self._buffer.extend(itertools.islice(items, size - len(self._buffer)))
                is_over = len(self._buffer) < (size if self.drop_last else 1)
                batch, self._buffer = self._buffer, []
                if is_over:
                    return
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.inputs[0]), self.batch_size)
        return whole + bool(rest and not self.drop_last)


class Unbatch(Buffered):
    def __init__(self, pipe: Pipe[Any], unbatch_level: int) -> None:
        super().__init__(pipe)
        if operator.index(unbatch_level) < -1:
            raise ValueError(f"unbatch_level must be -1 or more, not {unbatch_level}")
        self.unbatch_level = unbatch_level

    def __iter__(self) -> Iterator[Any]:
        with opened(*self.inputs) as (items,):
            yield from self._give_buffer()
            for batch in self.unfinished_and(items):
                try:
                    self._buffer = list(self._unpack(batch, self.unbatch_level))[::-1]
                except BaseException:
                    self._cursor.unfinished = (batch,)
                    raise
                yield from self._give_buffer()

    def _unpack(self, batch: Any, levels: int) -> Iterator[Any]:
        if levels == 0 or (levels < 0 and not isinstance(batch, list)):
            yield batch
        elif isinstance(batch, str | bytes | dict) or not hasattr(batch, "__iter__"):
            raise TypeError(f"unbatch got a {type(batch).__name__} where it expected a batch")
        else:
            for item in batch:
                yield from self._unpack(item, levels - 1)


class Shuffle(Buffered, RandomStage):
    def __init__(self, pipe: Pipe[Any], buffer_size: int, seed: int | None, enabled: bool) -> None:
        super().__init__(pipe)
        self.buffer_size, self.enabled = positive("buffer_size", buffer_size), enabled
        self.choose_seed(seed)

    def __iter__(self) -> Iterator[Any]:
        buffer, size, key, cursor = self._buffer, self.buffer_size, self.key(), self._cursor
        with opened(*self.inputs) as (items,):
            if not self.enabled:
                yield from items
                return
            buffer.extend(itertools.islice(items, size - len(buffer)))
            index = xxh3_64_intdigest(cursor.yielded.to_bytes(8), key) % size
            for item in items:
                item, buffer[index] = buffer[index], item
                yield item
                index = xxh3_64_intdigest(cursor.yielded.to_bytes(8), key) % size
            while buffer:
                index = xxh3_64_intdigest(cursor.yielded.to_bytes(8), key) % len(buffer)
                item, buffer[index] = buffer[index], buffer[-1]
                del buffer[-1]
                yield item

    def __len__(self) -> int:
        return len(self.inputs[0])


class Shard(Stage):
    def __init__(self, pipe: Pipe[Any], num_shards: int, index: int) -> None:
        super().__init__(pipe)
        self.num_shards, self.index = positive("num_shards", num_shards), operator.index(index)
        if not 0 <= index < num_shards:
            raise ValueError(f"index must be from 0 to {num_shards - 1}, not {index}")
        self.assign(self.num_shards, self.index)

    def assign(self, num_shards: int, index: int) -> None:
        self.share = (num_shards, index) if num_shards > 1 else None

    def reset(self) -> None:
        self._seen = 0

    def __iter__(self) -> Iterator[Any]:
        count, index = self.share or (1, 0)
        with opened(*self.inputs) as (items,):
            for item in items:
                self._seen += 1
                if (self._seen - 1) % count == index:
                    yield item

    def __len__(self) -> int:
        count, index = self.share or (1, 0)
        return len(range(index, len(self.inputs[0]), count))

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self._seen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seen = operator.index(state["seen"])


class _Ranking:
    """The largest group, and of equal ones the oldest. It is kept from the first time of asking."""

    def __init__(self, groups: dict[Any, list[Any]]) -> None:
        self._groups, self._counter = groups, itertools.count()
        self._ages: dict[Any, int] = {}
        #: An entry for each size that a group has had. Those that are outdated are skipped.
        self.heap: list[tuple[int, int, Any]] = []

    def note(self, key: Any) -> None:
        if len(self._groups[key]) == 1:
            self._ages[key] = next(self._counter)
        heapq.heappush(self.heap, (-len(self._groups[key]), self._ages[key], key))
        if len(self.heap) > 2 * len(self._groups) + 16:
            self.heap.clear()

    def largest(self) -> Any:
        if not self.heap:
            self._ages = {key: next(self._counter) for key in self._groups}
            self.heap += ((-len(self._groups[key]), age, key) for key, age in self._ages.items())
            heapq.heapify(self.heap)
        while True:
            size, age, key = heapq.heappop(self.heap)
            if self._ages.get(key) == age and len(self._groups.get(key, ())) == -size:
                del self._ages[key]
                return key


class GroupBy(Stage):
    def __init__(
        self,
        pipe: Pipe[Any],
        key: Callable[[Any], Any],
        buffer_size: int,
        group_size: int | None,
        guaranteed_group_size: int | None,
        drop_remaining: bool,
    ) -> None:
        super().__init__(pipe)
        self.key, self.buffer_size = function("key", key), positive("buffer_size", buffer_size)
        if group_size is not None and positive("group_size", group_size) > buffer_size:
            raise ValueError(f"group_size {group_size} is more than buffer_size {buffer_size}")
        if guaranteed_group_size is not None and not 0 < guaranteed_group_size <= (group_size or 0):
            raise ValueError("guaranteed_group_size needs a group_size, and must be from 1 to that")
        self.group_size, self.drop_remaining = group_size, drop_remaining
        self.smallest = guaranteed_group_size or group_size or 1

    def reset(self) -> None:
        self._groups: dict[Any, list[Any]] = {}

    def __iter__(self) -> Iterator[Any]:
        groups = self._groups
        held, ranking = sum(map(len, groups.values())), _Ranking(groups)
        with opened(*self.inputs) as (items,):
            for item in self.unfinished_and(items):
                joined = None
                try:
                    key = self.key(item)
                    joined = groups.setdefault(key, [])
                    joined += (item,)
                    held += 1
                    if ranking.heap:
                        ranking.note(key)
                    is_due = len(joined) == self.group_size
                    if not is_due and held >= self.buffer_size:
                        is_due, key = True, self._checked(ranking.largest())
                    size = len(groups[key])
                except BaseException:
                    if joined is not None:
                        del joined[-1]
                    self._cursor.unfinished = (item,)
                    raise
                if is_due:
                    group, held = groups[key], held - size
                    del groups[key]
                    if size >= self.smallest:
                        yield group
            for key, group in list(groups.items()):
                del groups[key]
                yield group

    def _checked(self, key: Any) -> Any:
        group = self._groups[key]
        if len(group) < self.smallest and not self.drop_remaining:
            raise BufferFullError(
                f"groupby holds {self.buffer_size} items, and its largest group has {len(group)} "
                f"of the {self.smallest} guaranteed. Raise buffer_size, or set drop_remaining."
            )
        return key

    def state_dict(self) -> dict[str, Any]:
        return {"groups": [[key, group.copy()] for key, group in self._groups.items()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._groups = {key: list(group) for key, group in state["groups"]}
