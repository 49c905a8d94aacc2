"""The globals and classes that forked workers have without being sent them."""

import time
from collections.abc import Callable, Iterable
from enum import Enum
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from ..._carrying.own_ways import own_ways
from ...toolkit import is_from_main
from .._arrays import is_large
from .classes import number_of, register_main_classes, registered_class
from .reach import functions_under, is_code, main_variables, names_used_by
from .snapshots import is_live
from .watcher import Watcher

_LARGE = 1 << 20
_CACHES = {"__slotnames__", "__annotations_cache__", "__annotations__"}
_ONCE_CHANGED = object()
# For data that no function names as yet. What is not read in time is sent once one does.
_SECONDS_TO_SPARE = 0.5
_OF_DATA = ("builtins", "collections", "numpy", "pandas", "torch", "types")


class InheritedMain:
    """The caller's record of its `__main__` as a pool's workers inherited it.

    A place is a global's name, or a class's attribute as "Class.name".
    """

    def __init__(self, initializer: Iterable[Any] = ()) -> None:
        #: The class_id of each class that a fork inherits, and its attributes at that time.
        self.classes: dict[int, dict[str, Any]] = {}
        #: Without one, what the workers keep is trusted, as it is for a loader's one epoch.
        self.watcher: Watcher | None = None
        self._variables: dict[str, Any] = {}
        self._is_kept: dict[str, bool] = {}
        self._unsendable: dict[str, Any] = {}
        self._initialized = names_used_by(
            functions_under(initializer, main_variables()), "STORE_GLOBAL"
        )

    def note_fork(self) -> None:
        self._variables, self._is_kept = main_variables().copy(), {}
        self.classes = {key: dict(vars(cls)) for key, cls in register_main_classes().items()}

    def watch(self, is_sent_by_value: bool) -> Watcher:
        """After `note_fork`. A script's globals are not kept in step, and so are not read."""
        self.watcher = watcher = Watcher()
        if not is_sent_by_value:
            return watcher
        functions = functions_under(self._variables.values(), main_variables())
        named = names_used_by(functions, "GLOBAL") & self._variables.keys() - self._initialized
        watcher.add(value for name in named if not is_code(value := self._variables[name]))
        members = (pair for each in self.classes.values() for pair in each.items())
        watcher.add(value for name, value in members if _is_watched(name, value))
        deadline = time.monotonic() + _SECONDS_TO_SPARE
        data = (
            value
            for name, value in self._variables.items()
            if not name.startswith("_") and time.monotonic() < deadline
            if _is_data(value)
        )
        watcher.add(data, deadline)
        return watcher

    def changes_in(self, cls: type, class_id: int, used: dict[str, Any]) -> dict[str, Any]:
        """`used` receives those that were changed in place."""
        before, changed = self.classes[class_id], {}
        for name, value in list(vars(cls).items()):
            place = f"{cls.__qualname__}.{name}"
            is_watched = (
                self.watcher is not None and value in self.watcher and _is_watched(name, value)
            )
            if before.get(name, before) is not value:
                # Some worker may get this value, so even a return to the first one is news.
                changed[name], before[name] = value, _ONCE_CHANGED
            elif is_watched and not self._keeps(place, value):
                changed[name] = used[place] = value
        return {name: value for name, value in changed.items() if name not in _CACHES}

    def deleted_from(self, cls: type, class_id: int) -> list[str]:
        before = self.classes[class_id]
        deleted = [name for name in before if name not in vars(cls) and name not in _CACHES]
        before.update(dict.fromkeys(deleted, _ONCE_CHANGED))
        return deleted

    def note_later_fork(self) -> None:
        """A worker that replaces another inherits the present, which may yet be undone."""
        for name, value in list(self._variables.items()):
            if main_variables().get(name, self) is not value:
                self._variables.pop(name, None)
        for class_id, before in self.classes.items():
            now = dict(vars(registered_class(class_id)))
            names = [k for k in {*before, *now} if before.get(k, self) is not now.get(k, self)]
            before.update(dict.fromkeys(names, _ONCE_CHANGED))
        if self.watcher is not None:
            self.watcher.look_at_all()

    def definitions_in(self, kept: Iterable[Any]) -> list[Any]:
        """What the workers can run through objects that are not sent, and so must have news of."""
        found: list[Any] = []
        for value in kept:
            if issubclass(type(value), type):
                found += [value] if is_from_main(value) else []
            elif self.watcher is not None:
                found += self.watcher.definitions_in(value)
        return [
            each for each in found if type(each) is FunctionType or number_of(each) in self.classes
        ]

    def leaves_out(self, name: str, value: Any) -> bool:
        """Whether the workers are to use their own value of this global."""
        if (inherited := self._variables.get(name, value)) is not value:
            self._variables.pop(name, None)
            if self.watcher is not None:
                self.watcher.forget(inherited)
        is_unsendable = self._unsendable.get(name, self) is value
        if name not in self._variables:
            return is_unsendable and name in self._initialized
        if name not in self._is_kept:
            if self.watcher is not None and self.watcher.has_shared_memory(value):
                self._unsendable[name], is_unsendable = value, True
            self._is_kept[name] = is_large(value, _LARGE) or is_live(value)
        return (is_unsendable or self._is_kept[name]) and self._keeps(name, value)

    def _keeps(self, place: str, value: Any) -> bool:
        """Whether the inherited object is still right, or else is all that the workers can have."""
        if self.watcher is None or place in self._initialized:
            return True
        doubt = self.watcher.doubt_about(value)
        if doubt and self._unsendable.get(place, self) is value:
            self.watcher.warn_of(place, doubt)
            return True
        return not doubt

    def give_up_on(self, variables: dict[str, Any], try_dump: Callable[[Any], object]) -> bool:
        """Leave out those that cannot be sent and that the workers have. Returns whether any."""
        found = {
            place: value
            for place, value in variables.items()
            if (place in self._variables or place in self._initialized or "." in place)
            and ("." in place or not issubclass(type(value), type | FunctionType))
            and isinstance(try_dump(value), Exception)
        }
        self._unsendable |= found
        return bool(found)

    def __reduce__(self) -> tuple[Any, ...]:
        return InheritedMain, ()  # whoever has to be sent this is no fork


def _is_data(value: Any) -> bool:
    """Whether it can be read without running the user's `__getstate__`, at least at its top."""
    kind = type(value)
    is_known = str(kind.__module__).partition(".")[0] in _OF_DATA
    return not is_code(value) and (is_known or (is_from_main(kind) and not own_ways(kind)))


def _is_watched(name: str, member: Any) -> bool:
    """Not the machinery of Python, enums, ABCs or pydantic."""
    if type(member) is FunctionType:
        return member.__globals__ is main_variables() or hasattr(member, "__wrapped__")
    is_special = (name.startswith("_") and name.endswith("_")) or name == "_abc_impl"
    is_storage = type(member) in (MemberDescriptorType, GetSetDescriptorType)
    return not (is_special or is_storage or issubclass(type(member), type | ModuleType | Enum))
