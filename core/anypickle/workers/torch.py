"""torch's `DataLoader`, with the backend in force between it and its workers."""

import copy
from typing import Any, TypeVar

from .._optional import import_torch
from .._selection import current_backend
from ._torch_context import Context

__all__ = ["DataLoader"]

torch = import_torch()

Item = TypeVar("Item", covariant=True)


class DataLoader(torch.utils.data.DataLoader[Item]):  # type: ignore[misc, name-defined]
    """A drop-in whose dataset, functions and batches may hold lambdas and a notebook's classes.

    Each epoch uses the backend that is in force when it begins.
    """

    _persistent_context: Context | None = None

    def __iter__(self) -> Any:
        if self._persistent_context is not None:
            self._persistent_context.link.backend = current_backend()
        return super().__iter__()

    def _get_iterator(self) -> Any:
        if self.num_workers == 0:
            return super()._get_iterator()
        # A copy, so that `multiprocessing_context` still reads as the user set it.
        loader = copy.copy(self)
        loader.multiprocessing_context = context = Context(self.multiprocessing_context)
        if self.persistent_workers:
            self._persistent_context = context
        return super(DataLoader, loader)._get_iterator()
