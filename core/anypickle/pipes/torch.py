"""A pipe as torch's `IterableDataset`."""

import os
from collections.abc import Iterator
from typing import Any

from .._devices import import_torch
from .._private_apis.pools import is_pickling_for_a_new_process
from .._private_apis.torch import is_being_loaded
from ._engine.graph import check_is_pipe, inputs_of, stages_of
from ._engine.state import drop_restored_position, restore, select_epoch, state_of
from ._errors import PipeError, StateError
from ._pipe import Pipe
from ._stages.base import RandomStage
from ._stages.combining import Concat, Mux, Zip
from ._stages.transforms import Batch, Map, Shard, Shuffle

__all__ = ["as_dataset"]

torch = import_torch()

_MOST_WORKERS = 1024
_TAG_BITS = 24
_READING, _DONE = 1, 2


class EpochTable:
    """The epoch that each of a DataLoader's workers last began, in shared memory.

    The loader tells a dataset nothing when an epoch begins, and throws the workers' copies away at
    its end.
    """

    def __init__(self, seed_count: int) -> None:
        # One tensor, since each takes a file descriptor.
        self._cells = torch.zeros(_MOST_WORKERS + seed_count, dtype=torch.int64).share_memory_()
        self.activity = _new_activity()

    @property
    def seeds(self) -> Any:
        return self._cells[_MOST_WORKERS:]

    def select(self, epoch: int) -> None:
        """Make it the next to begin."""
        self._cells[:_MOST_WORKERS] = epoch << _TAG_BITS
        self.activity[:] = 0

    @property
    def latest(self) -> int:
        return (int(self._cells[:_MOST_WORKERS].max()) >> _TAG_BITS) - 1

    def begin(self, worker: int, loader_seed: int) -> int:
        """The epoch that this worker is to make. The loader's workers all have the same seed."""
        cells, tag = self._cells[:_MOST_WORKERS].tolist(), loader_seed % (2**_TAG_BITS - 1) + 1
        # A cell is one word, so that it is read whole: the number of epochs begun, then the tag.
        begun, latest_tag = divmod(max(cells), 2**_TAG_BITS)
        # The tag keeps a worker that missed an epoch from joining that one now.
        joins = latest_tag == tag and cells[worker] >> _TAG_BITS < begun
        begun += not joins
        self._cells[worker] = begun << _TAG_BITS | tag
        return int(begun - 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._cells = state["_cells"].share_memory_()  # after a plain pickle it no longer is
        self.activity = (
            state["activity"].share_memory_() if "activity" in state else _new_activity()
        )


def _new_activity() -> Any:
    """For each worker, 0 or else `_READING` or `_DONE`, since an epoch was last selected."""
    return torch.zeros(_MOST_WORKERS, dtype=torch.int8).share_memory_()


def as_dataset(
    pipe: Pipe[Any], *, rank: int | None = None, world_size: int | None = None
) -> "PipeDataset":
    """The pipe, shared out among workers and ranks at its bare `shard()`, or else at its end.

    The rank is by default that of `torch.distributed`, or of the variables RANK and WORLD_SIZE.
    """
    check_is_pipe(pipe)
    if rank is None and world_size is None:
        return PipeDataset(pipe, None)
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise ValueError(f"give both rank and world_size, not {rank} and {world_size}, or neither")
    return PipeDataset(pipe, (rank, world_size))


class PipeDataset(torch.utils.data.IterableDataset):  # type: ignore[misc, name-defined]
    def __init__(self, pipe: Pipe[Any], place: tuple[int, int] | None) -> None:
        self.pipe, self._place = pipe, place
        self._epochs = EpochTable(len(self._unseeded()))
        self._loaded: dict[str, Any] | None = None
        self._running: dict[str, Any] | None = None
        self._check(self._rank_and_size()[1])
        self.follow_pipe()
        pipe._cursor.listeners.add(self)

    def follow_pipe(self) -> None:
        """Take over the epoch that was selected or restored. A mere peek counts for nothing."""
        cursor = self.pipe._cursor
        self._is_restored = cursor.has_restored_position
        self._epochs.select(cursor.epoch if self._is_restored else cursor.next_epoch or 0)
        self._share_seeds()

    def report_to_pipe(self) -> None:
        """Before the pipe is saved: it has not moved, but its copies in the workers have."""
        activity = set(self._epochs.activity.tolist())
        if activity == {0} or torch.utils.data.get_worker_info() or is_pickling_for_a_new_process():
            return
        if _READING in activity or is_being_loaded(self):
            raise StateError(
                f"{self.pipe!r} cannot be saved: a DataLoader's workers are in the midst of epoch "
                f"{self._epochs.latest}, and only they know their positions. Use torchdata's "
                "StatefulDataLoader and save its state_dict(). Or give up the rest of the epoch "
                "with the dataset's set_epoch."
            )
        drop_restored_position(self.pipe, self._epochs.latest + 1)
        self._take_seeds()

    def set_epoch(self, epoch: int) -> None:
        """Select the next epoch. Without this, each loop makes the one after the last."""
        self._take_seeds()
        select_epoch(self.pipe, epoch)
        self.follow_pipe()

    def __iter__(self) -> Iterator[Any]:
        # No generator, since a loader saves the state before it asks for the first item.
        worker, (rank, size) = torch.utils.data.get_worker_info(), self._rank_and_size()
        self._check(size)
        count, index = self._share(rank, size)
        if self._loaded is not None:
            running, self._loaded = self._loaded, None
        else:
            seed = worker.seed - worker.id if worker else 0
            epoch = self._epochs.begin(worker.id if worker else 0, seed)
            running = self._begin(epoch, [count, index])
        self._running = running
        self._epochs.activity[worker.id if worker else slice(None)] = _READING if worker else 0
        for marker in self._markers():
            marker.assign(*((1, 0) if running["at_end"] else (count, index)))
        return self._items(iter(self.pipe), *((count, index) if running["at_end"] else (1, 0)))

    def _begin(self, epoch: int, share: list[int]) -> dict[str, Any]:
        cursor = self.pipe._cursor
        resumes = self._is_restored and cursor.status == "restored" and cursor.epoch == epoch
        if not resumes:
            drop_restored_position(self.pipe, epoch)
            self._take_seeds()
        # A restored pipe's buffers are in every copy, so its remainder is shared out at the end.
        return {"share": share, "at_end": resumes or not self._markers()}

    def _items(self, items: Any, count: int, index: int) -> Iterator[Any]:
        cursor = self.pipe._cursor
        try:
            for item in items:
                if (cursor.yielded - 1) % count == index:
                    yield item
            if worker := torch.utils.data.get_worker_info():
                self._epochs.activity[worker.id] = _DONE
        finally:
            items.close()

    def __len__(self) -> int:
        rank, size = self._rank_and_size()
        if self._markers():
            raise TypeError(
                "the length depends on the number of workers, as the pipe has a shard()"
            )
        return len(range(rank, len(self.pipe), size))

    def state_dict(self) -> dict[str, Any]:
        """This worker's position, as `StatefulDataLoader` asks for it."""
        running = self._loaded or self._running
        return {"running": running and dict(running), "pipe": state_of(self.pipe)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        running, share = state["running"], list(self._share(*self._rank_and_size()))
        if running is None:
            return  # it was saved before its first loop
        if list(running["share"]) != share:
            raise StateError(
                f"the state is of shard {running['share'][1]} of {running['share'][0]}, and this "
                f"is shard {share[1]} of {share[0]}. Resume with the same ranks and workers."
            )
        restore(self.pipe, state["pipe"], is_for_a_loader=True)
        self._loaded = dict(running)
        self._epochs.select(self.pipe._cursor.epoch + 1)
        self._share_seeds()

    def __getstate__(self) -> dict[str, Any]:
        # In the copy a peeked pipe looks restored too, and a spawned worker knows no rank.
        is_restored = self._is_restored and self.pipe._cursor.status == "restored"
        return {**vars(self), "_is_restored": is_restored, "_place": self._rank_and_size()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.pipe._cursor.listeners.add(self)

    def _rank_and_size(self) -> tuple[int, int]:
        if self._place is not None:
            return self._place
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
            return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        return 0, 1

    @staticmethod
    def _share(rank: int, size: int) -> tuple[int, int]:
        # In this order, a rank's items do not depend on how many workers it has.
        worker = torch.utils.data.get_worker_info()
        return (size * worker.num_workers, size * worker.id + rank) if worker else (size, rank)

    def _markers(self) -> list[Shard]:
        return list(filter(_is_marker, stages_of(self.pipe)))

    def _unseeded(self) -> list[RandomStage]:
        return [s for s in stages_of(self.pipe) if isinstance(s, RandomStage) and not s.is_seeded]

    def _share_seeds(self) -> None:
        for number, stage in enumerate(self._unseeded()):
            self._epochs.seeds[number] = stage.seed

    def _take_seeds(self) -> None:
        for stage, seed in zip(self._unseeded(), self._epochs.seeds.tolist(), strict=True):
            stage.seed = seed

    def _check(self, world_size: int) -> None:
        stages, markers = stages_of(self.pipe), self._markers()
        crossings: dict[int, set[int]] = {}
        for stage in stages:
            above = {n for below in inputs_of(stage) for n in crossings.get(id(below), ())} or {0}
            crossings[id(stage)] = {count + _is_marker(stage) for count in above}
        if markers and crossings[id(self.pipe)] != {1}:
            raise PipeError(
                "every way from a source to the pipe's end must pass exactly one bare shard(), or "
                "items would be lost or doubled. Use none, to shard at the end."
            )
        if world_size == 1:
            return
        if any(isinstance(stage, Shard) and not _is_marker(stage) for stage in stages):
            raise PipeError(
                "the pipe has a shard(n, index) of its own, and sharding it by rank as well would "
                "lose items. Use a bare shard(), or pass rank=0 and world_size=1."
            )
        ends: list[Pipe[Any]] = [*markers] or [self.pipe]
        for stage in (above for end in ends for above in stages_of(end)):
            if _may_differ_between_ranks(stage):
                raise PipeError(
                    f"{stage!r} comes before the sharding and depends on random numbers with no "
                    "seed, so items would be lost and doubled. Give all ranks the same seed."
                )


def _is_marker(stage: Any) -> bool:
    return isinstance(stage, Shard) and stage.num_shards == 1


def _may_differ_between_ranks(stage: Any) -> bool:
    """Whether the number or order of its items depends on a seed that each rank drew itself."""
    if isinstance(stage, Shuffle):
        return stage.enabled and not stage.is_seeded
    if isinstance(stage, Map | Batch | Shard | Concat | Zip | Mux):
        return False
    return any(isinstance(above, Map) and not above.is_seeded for above in stages_of(stage))
