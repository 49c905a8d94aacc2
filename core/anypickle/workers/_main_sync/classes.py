"""The classes of the caller's `__main__`, which results refer to by a number.

Backends differ in whether they know a class again, and none knows one that a fork inherited. By
value, a class would also take the worker's globals along with each result.
"""

import weakref
from typing import Any

from ...toolkit import is_from_main, is_importable

#: By id, which workers know them by. They are held for good, so that no id is used again.
_sent: dict[int, type] = {}


def register_class(cls: type) -> int | None:
    if id(cls) not in _sent and not (is_from_main(cls) and is_importable(cls)):
        return None
    _sent[id(cls)] = cls
    return id(cls)


def registered_class(class_id: int) -> type:
    return _sent[class_id]


class CallerClasses:
    """A worker's record of the classes that are its caller's."""

    def __init__(self) -> None:
        # By id, since a metaclass can make a class unhashable.
        self._classes: dict[int, tuple[weakref.ref[type], int]] = {}

    def add(self, class_id: int, cls: type) -> None:
        classes, key = self._classes, id(cls)
        classes[key] = weakref.ref(cls, lambda _: classes.pop(key, None)), class_id

    def __contains__(self, cls: object) -> bool:
        return id(cls) in self._classes

    def reduce(self, cls: type) -> Any:
        found = self._classes.get(id(cls))
        return NotImplemented if found is None else (registered_class, (found[1],))
