"""What the core writes into pickles by name.

Stored pickles call these for ever: this module's path, its public names and their arguments
never change.
"""

import io
import sys
from typing import Any

from . import _payload
from ._allow import in_force
from ._backend import Backend
from ._load import admit, as_load_error, loads
from ._pickler_backend import PicklerBackend, derive


class Channel:
    """The reading end of `_channel.Channel`."""

    def __init__(self) -> None:
        self.borrowed: list[Any] = []
        self.streams: dict[int, tuple[io.BytesIO, Any]] = {}


def receive(channel: Channel, borrowed: tuple[Any, ...], stream: int | None, payload: bytes) -> Any:
    """The object in the next segment of a stream, or in a payload that stands alone."""
    table = channel.borrowed
    table += borrowed
    if stream is None:
        return loads(payload)
    header, body = _payload.split(memoryview(payload))
    _payload.verify(header, body)
    reader = admit(header)
    with as_load_error(f"a field that backend {header.info.backend!r} wrote"):
        if stream not in channel.streams:
            file = io.BytesIO()
            channel.streams[stream] = file, _unpickler_of(reader, file, table)
        file, unpickler = channel.streams[stream]
        file.seek(0)
        file.truncate(file.write(body))
        file.seek(0)
        return unpickler.load()


def _unpickler_of(reader: Backend, file: io.BytesIO, table: list[Any]) -> Any:
    if (restriction := in_force.get()) is not None:
        from ._restricted import RestrictedUnpickler, guards_of

        unpickler = RestrictedUnpickler(file, restriction, guards_of(reader))
        unpickler.persistent_load = table.__getitem__
        return unpickler
    if not isinstance(reader, PicklerBackend):
        raise TypeError(f"{reader!r} is no longer a PicklerBackend")
    cls = derive(reader.unpickler_class, persistent_load=lambda _, index: table[index])
    return cls(file, **reader.unpickler_options)


def first(*values: Any) -> Any:
    return values[0]


def last(*values: Any) -> Any:
    return values[-1]


def set_state(obj: Any, state: Any) -> None:
    """What pickle's BUILD opcode does."""
    if (setstate := getattr(obj, "__setstate__", None)) is not None:
        setstate(state)
        return
    attributes, slots = state if isinstance(state, tuple) and len(state) == 2 else (state, None)
    for name, value in (attributes or {}).items():
        obj.__dict__[sys.intern(name) if type(name) is str else name] = value
    for name, value in (slots or {}).items():
        setattr(obj, name, value)


def router(replaced: Any) -> Any:
    from ._serializable import ReduceEx

    return ReduceEx(replaced)
