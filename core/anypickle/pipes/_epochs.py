"""How the copies of a dataset in a DataLoader's workers agree on the epoch.

The loader tells a dataset nothing when an epoch begins, and throws the workers' copies away at its
end. So each worker notes the epoch that it last began in shared memory.
"""

from typing import Any

from .._optional import import_torch

torch = import_torch()

_MOST_WORKERS = 1024
_TAG_BITS = 24


class EpochTable:
    def __init__(self, seed_count: int) -> None:
        # One tensor, since each takes a file descriptor.
        self._cells = torch.zeros(_MOST_WORKERS + seed_count, dtype=torch.int64).share_memory_()

    @property
    def seeds(self) -> Any:
        return self._cells[_MOST_WORKERS:]

    def select(self, epoch: int) -> None:
        """Make it the next to begin."""
        self._cells[:_MOST_WORKERS] = epoch << _TAG_BITS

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
