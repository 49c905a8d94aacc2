"""The globals and classes that forked workers have without being sent them."""

import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from .._arrays import is_large_or_shared
from .classes import register_class
from .reach import functions_under, names_used_by

_LARGE = 1 << 20
_CACHES = {"__slotnames__", "__annotations_cache__", "__annotations__"}
_ONCE_CHANGED = object()


class InheritedMain:
    """The caller's record of its `__main__` as a pool's workers inherited it."""

    def __init__(self, initializer: Iterable[Any] = ()) -> None:
        #: The class_id of each class that a fork inherits, and its attributes at that time.
        self.classes: dict[int, dict[str, Any]] = {}
        self._variables: dict[str, Any] = {}
        self._is_left_out: dict[str, tuple[Any, bool]] = {}
        self._initialized = names_used_by(
            functions_under(initializer, main_variables()), "STORE_GLOBAL"
        )

    def note_fork(self) -> None:
        self._variables = main_variables().copy()
        holders, classes = [sys.modules["__main__"]], {}
        for holder in holders:  # which grows, for nested classes
            for cls in list(vars(holder).values()):
                if issubclass(type(cls), type) and id(cls) not in classes and register_class(cls):
                    classes[id(cls)] = dict(vars(cls))
                    holders.append(cls)
        self.classes = classes

    def changes_in(self, cls: type) -> dict[str, Any]:
        before = self.classes[id(cls)]
        changed = {k: v for k, v in vars(cls).items() if before.get(k, before) is not v}
        # Some worker may get this value, so even a return to the first one is news.
        before.update(dict.fromkeys(changed, _ONCE_CHANGED))
        return {name: value for name, value in changed.items() if name not in _CACHES}

    def leaves_out(self, name: str, value: Any) -> bool:
        """Whether the workers are to use their own value of this global."""
        if self._variables.get(name, value) is not value:
            self._variables.pop(name, None)
            self._is_left_out.pop(name, None)
        known = self._is_left_out.get(name)
        if known is None or known[0] is not value:
            if name not in self._variables:
                return False
            known = self._is_left_out[name] = value, is_large_or_shared(value, _LARGE)
        return known[1]

    def give_up_on(self, variables: dict[str, Any], try_dump: Callable[[Any], object]) -> bool:
        """Leave out those that cannot be sent and that the workers have. Returns whether any."""
        found = {
            name: (value, True)
            for name, value in variables.items()
            if (name in self._variables or name in self._initialized)
            and not issubclass(type(value), type | FunctionType)
            and isinstance(try_dump(value), Exception)
        }
        self._is_left_out |= found
        return bool(found)

    def __reduce__(self) -> tuple[Any, ...]:
        return InheritedMain, ()  # whoever has to be sent this is no fork


def main_variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])
