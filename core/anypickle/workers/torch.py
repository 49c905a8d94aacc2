"""torch's `DataLoader`, with the backend in force between it and its workers."""

import copy
from typing import Any, TypeVar

from .._devices import import_torch
from ._engines.data_loader import LoaderContext
from ._transport.settings import Settings

__all__ = ["DataLoader"]

torch = import_torch()

Item = TypeVar("Item", covariant=True)


class DataLoader(torch.utils.data.DataLoader[Item]):  # type: ignore[misc, name-defined]
    """A drop-in whose dataset, functions and batches may hold lambdas and a notebook's classes.

    Each epoch uses the backend that is in force when it begins.
    """

    _persistent_copy: Any = None

    def __iter__(self) -> Any:
        if self.num_workers == 0:
            return super().__iter__()
        if (loader := self._persistent_copy) is None:
            # A copy, so that `multiprocessing_context` still reads as the user set it.
            loader = copy.copy(self)
            loader.multiprocessing_context = LoaderContext(self.multiprocessing_context)
            self._persistent_copy = loader if self.persistent_workers else None
        state, settings = loader.multiprocessing_context.state, Settings.current()
        settings.check_hooks(state.sender)
        state.settings = settings
        return super(DataLoader, loader).__iter__()
