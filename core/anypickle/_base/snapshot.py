"""Telling whether an object's own `__getstate__` or `__reduce__` has changed it."""

import contextlib
import gc
import io
import itertools
import operator
from types import FunctionType, ModuleType
from typing import Any

from xxhash import xxh3_64_intdigest

from .parts import ATOMS, own_dict

_MOST_WATCHED = 200


class Snapshot:
    """What is nearest below an object: the objects that it holds, and the contents of buffers."""

    def __init__(self, obj: Any) -> None:
        self._obj = obj
        self._parts, self._contents = _look_at(obj)

    def is_outdated(self) -> bool:
        parts, contents = _look_at(self._obj)
        if len(parts) != len(self._parts) or contents != self._contents:
            return True
        return any(map(operator.is_not, parts, self._parts))


def _look_at(obj: Any) -> tuple[list[Any], list[Any]]:
    contents: list[Any] = []
    parts, pending = [], [obj]
    for holder in itertools.islice(pending, _MOST_WATCHED):
        kind = type(holder)
        if issubclass(kind, type | FunctionType | ModuleType):
            continue
        own_dict(holder)  # made now, or its first use would look like a change
        held = gc.get_referents(holder)
        parts += held
        pending += (each for each in held[:_MOST_WATCHED] if type(each) not in ATOMS)
        with contextlib.suppress(TypeError, ValueError, BufferError):  # no buffer, or closed
            if kind is io.StringIO or kind is io.BytesIO:
                contents.append((holder.tell(), holder.getvalue()))
            else:
                with memoryview(holder) as view:
                    contents.append(xxh3_64_intdigest(view if view.c_contiguous else bytes(view)))
    return parts, contents
