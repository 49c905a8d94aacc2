"""multiprocessing's queues and pipes, with items that the backend in force writes."""

import functools
import multiprocessing.connection
import multiprocessing.queues
import sys
from typing import Any

from ..._private_apis.pools import change_class, reduce_connection
from ...toolkit import Call
from .._main_sync.classes import number_main_functions, register_main_classes
from .._transport.items import ItemPacker, unpack_item
from .._transport.message import ForTheEngine

_End: Any = getattr(
    multiprocessing.connection, "PipeConnection" if sys.platform == "win32" else "Connection"
)


class _Packing:
    @functools.cached_property
    def _packer(self) -> ItemPacker:
        return ItemPacker()

    def made_in(self, context: Any) -> Any:
        if context.get_start_method() == "fork":
            self._packer = ItemPacker({*register_main_classes(), *number_main_functions()})
        return self


class _Buffered(_Packing):
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(self._packer.pack(obj), block, timeout)  # type: ignore[misc]

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        item = super().get(block, timeout)  # type: ignore[misc]
        return unpack_item(item) if type(item) is tuple else item


class Queue(_Buffered, multiprocessing.queues.Queue):  # type: ignore[type-arg]
    pass


class JoinableQueue(_Buffered, multiprocessing.queues.JoinableQueue):  # type: ignore[type-arg]
    pass


class SimpleQueue(_Packing, multiprocessing.queues.SimpleQueue):  # type: ignore[type-arg]
    def put(self, obj: Any) -> None:
        # It unpacks itself, since the standard executor reads this queue's pipe and not the queue.
        super().put(Call(unpack_item, self._packer.pack(obj)))


class Connection(_Packing, ForTheEngine, _End):  # type: ignore[misc]
    def send(self, obj: Any) -> None:
        super().send(Call(unpack_item, self._packer.pack(obj)))

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, arguments = reduce_connection(self)
        return as_ours, (Call(rebuild, *arguments),)


def as_ours(connection: Any) -> Any:
    change_class(connection, Connection)
    return connection
