"""The classes of the caller's `__main__`, which results refer to by a number.

Backends differ in whether they know a class again, and none knows one that a fork inherited. By
value, a class would also take the worker's globals along with each result.
"""

import os
import sys
import weakref
from types import FunctionType
from typing import Any

from ...introspection import is_from_main, is_importable

#: Those that workers may refer to. A pool holds its own. The others are held for good.
_sent: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_held_for_good: dict[int, type] = {}
# By id, each class or function that has a number, whichever process gave it.
_numbers: dict[int, tuple[weakref.ref[type], int]] = {}
_numbered: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
_inheritable: set[int] = set()


def register_class(cls: type, held: dict[int, type] | None = None) -> int | None:
    class_id = number_of(cls)
    if class_id not in _sent and not (is_from_main(cls) and is_importable(cls)):
        return None
    class_id = give_number(cls)
    _sent[class_id] = (_held_for_good if held is None else held)[class_id] = cls
    return class_id


def registered_class(class_id: int) -> type:
    return _sent[class_id]


def register_main_classes(held: dict[int, type] | None = None) -> dict[int, type]:
    holders, found = [sys.modules["__main__"]], {}
    for holder in holders:  # which grows, for nested classes
        for cls in list(vars(holder).values()):
            class_id = register_class(cls, held) if issubclass(type(cls), type) else None
            if class_id is not None and class_id not in found:
                found[class_id] = cls
                holders.append(cls)
    _inheritable.update(found)
    return found


def number_main_functions() -> list[int]:
    found = list(vars(sys.modules["__main__"]).values())
    functions = (each for each in found if type(each) is FunctionType and is_from_main(each))
    numbers = [give_number(each) for each in functions if is_importable(each)]
    _inheritable.update(numbers)
    return numbers


def number_local_classes() -> None:
    """Before a fork, whose results may be of any class that a function has made."""
    classes: list[type] = [object]
    for cls in classes:  # which grows
        below: list[type] = type.__subclasses__(cls)
        classes += [each for each in below if each.__base__ is cls]
        if "<locals>" in cls.__qualname__:
            _inheritable.add(give_number(cls))


def give_number(cls: Any, class_id: int | None = None) -> int:
    """The one that it has, or else this one or a new one."""
    numbers, key = _numbers, id(cls)
    if key not in numbers:
        class_id = class_id or int.from_bytes(os.urandom(8))
        numbers[key] = weakref.ref(cls, lambda _: numbers.pop(key, None)), class_id
        _numbered.setdefault(class_id, cls)
    return numbers[key][1]


def number_of(cls: Any) -> int | None:
    return _numbers.get(id(cls), (None, None))[1]


def is_inheritable(class_id: int) -> bool:
    """Whether it is older than some fork."""
    return class_id in _inheritable


def class_numbered(class_id: int) -> type | None:
    return _numbered.get(class_id)


class CallerClasses:
    """A worker's record of the classes that are its caller's."""

    def __init__(self) -> None:
        # By id, since a metaclass can make a class unhashable.
        self._classes: dict[int, tuple[weakref.ref[type], int]] = {}

    def add(self, class_id: int, cls: type) -> None:
        give_number(cls, class_id)
        classes, key = self._classes, id(cls)
        classes[key] = weakref.ref(cls, lambda _: classes.pop(key, None)), class_id

    def __contains__(self, cls: object) -> bool:
        return id(cls) in self._classes

    def reduce(self, cls: type) -> Any:
        found = self._classes.get(id(cls))
        return NotImplemented if found is None else (registered_class, (found[1],))
