"""What a serialized pipe refers to by name.

Stored pipes need these for ever: this module's path, its public names, their arguments and the
stages' public attributes never change.
"""

from collections.abc import Callable
from typing import Any

from ._branching import Branch, Demux, Fork
from ._combining import Concat, Mux, Zip
from ._errors import StateError
from ._node import Cursor, is_replayed
from ._pipe import Managed
from ._records import FORMAT_VERSION, take_position
from ._sources import Lines, Source
from ._transforms import Batch, Filter, FlatMap, GroupBy, Map, Shard, Shuffle, Unbatch

__all__ = [
    "Batch",
    "Branch",
    "Concat",
    "Demux",
    "Filter",
    "FlatMap",
    "Fork",
    "GroupBy",
    "Lines",
    "Managed",
    "Map",
    "Mux",
    "Shard",
    "Shuffle",
    "Source",
    "Unbatch",
    "Zip",
    "pipe",
    "placed",
]


def pipe(cls: type, saved: dict[str, Any]) -> Any:
    return placed(object.__new__, (cls,), saved)


def placed(make: Callable[..., Any], arguments: tuple[Any, ...], saved: dict[str, Any]) -> Any:
    """A stage at its saved position. Its attributes come afterwards."""
    if saved["format"] > FORMAT_VERSION:
        raise StateError(f"the pipe has the newer format {saved['format']}. Upgrade anypickle.")
    stage, cursor = make(*arguments), Cursor(saved["arguments"])
    object.__setattr__(stage, "_cursor", cursor)
    take_position(stage, saved["position"])
    cursor.initial, cursor.first_fields = saved["initial"], saved["first_fields"]
    cursor.status = "not started" if cursor.epoch < 0 else "restored"
    if is_replayed(stage):
        cursor.pending = None
    return stage


for _name in __all__:
    globals()[_name].__module__ = __name__
