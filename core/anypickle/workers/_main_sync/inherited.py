"""The globals and classes that forked workers have without being sent them."""

import sys
import time
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from ...toolkit import is_from_main
from .._arrays import is_large
from .classes import number_of, register_main_classes
from .reach import functions_under, is_code, names_used_by
from .snapshots import is_live
from .watcher import Watcher

_LARGE = 1 << 20
_CACHES = {"__slotnames__", "__annotations_cache__", "__annotations__"}
_ONCE_CHANGED = object()
# For large data that no function names as yet. What is not read in time is sent once one does.
_SECONDS_TO_SPARE = 0.5
_OF_DATA = ("builtins", "collections", "numpy", "pandas", "torch")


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
        values = [self._variables[name] for name in named]
        values += (v for each in self.classes.values() for k, v in each.items() if _is_field(k))
        watcher.add(value for value in values if not is_code(value))
        deadline = time.monotonic() + _SECONDS_TO_SPARE
        data = (
            value
            for name, value in self._variables.items()
            if not name.startswith("_") and time.monotonic() < deadline
            if str(type(value).__module__).partition(".")[0] in _OF_DATA and not is_code(value)
        )
        watcher.add((value for value in data if is_large(value, _LARGE)), deadline)
        return watcher

    def changes_in(self, cls: type, class_id: int, used: dict[str, Any]) -> dict[str, Any]:
        """`used` receives those that were changed in place."""
        before, changed = self.classes[class_id], {}
        for name, value in list(vars(cls).items()):
            place = f"{cls.__qualname__}.{name}"
            is_watched = self.watcher is not None and value in self.watcher and _is_field(name)
            if before.get(name, before) is not value:
                # Some worker may get this value, so even a return to the first one is news.
                changed[name], before[name] = value, _ONCE_CHANGED
            elif is_watched and not self._keeps(place, value):
                changed[name] = used[place] = value
        return {name: value for name, value in changed.items() if name not in _CACHES}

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
            and not issubclass(type(value), type | FunctionType)
            and isinstance(try_dump(value), Exception)
        }
        self._unsendable |= found
        return bool(found)

    def __reduce__(self) -> tuple[Any, ...]:
        return InheritedMain, ()  # whoever has to be sent this is no fork


def main_variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _is_field(name: str) -> bool:
    """Any other attribute is of the machinery of Python, enums, ABCs or pydantic."""
    return not (name.startswith("_") and name.endswith("_")) and name != "_abc_impl"
