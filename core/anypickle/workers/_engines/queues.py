"""multiprocessing's queues and pipes, with items that the backend in force writes."""

import multiprocessing.connection
import multiprocessing.queues
import sys
from typing import Any

from ..._private_apis.pools import change_class, reduce_connection
from ...toolkit import Call
from .._main_sync.classes import register_main_classes
from .._transport.items import ItemPacker
from .._transport.message import ForTheEngine

_End: Any = getattr(
    multiprocessing.connection, "PipeConnection" if sys.platform == "win32" else "Connection"
)


class _Packing:
    #: A spawned process makes its own.
    _packer: ItemPacker | None = None

    def made_in(self, context: Any) -> Any:
        if context.get_start_method() == "fork":
            self._packer = ItemPacker(inherited=set(register_main_classes()))
        return self

    def _pack(self, item: Any) -> Any:
        self._packer = self._packer or ItemPacker()
        return self._packer.pack(item)


class Queue(_Packing, multiprocessing.queues.Queue):  # type: ignore[type-arg]
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(self._pack(obj), block, timeout)


class JoinableQueue(_Packing, multiprocessing.queues.JoinableQueue):  # type: ignore[type-arg]
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(self._pack(obj), block, timeout)


class SimpleQueue(_Packing, multiprocessing.queues.SimpleQueue):  # type: ignore[type-arg]
    def put(self, obj: Any) -> None:
        super().put(self._pack(obj))


class Connection(_Packing, ForTheEngine, _End):  # type: ignore[misc]
    def send(self, obj: Any) -> None:
        super().send(self._pack(obj))

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild, arguments = reduce_connection(self)
        return as_ours, (Call(rebuild, *arguments),)


def as_ours(connection: Any) -> Any:
    change_class(connection, Connection)
    return connection
