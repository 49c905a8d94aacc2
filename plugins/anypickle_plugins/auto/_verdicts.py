"""What one dump found out about a class, kept for the next while it is seen to hold.

A verdict can only spare an object the repairs. Where there is none, the dump decides for itself.
"""

import copyreg
import gc
import operator
import sys
import weakref
from collections.abc import Callable, Collection, Mapping
from types import FunctionType, ModuleType
from typing import Any

from anypickle.toolkit import is_importable, is_marked

from ._dispatch import reducer_for
from ._dump_state import DumpState, Shortcut, sends_main_by_value
from ._introspection import IMMUTABLE_TYPE, MAIN_NAMES, customizes, is_standard
from ._private_apis import held_by
from ._repairs.data import markers

_MODULES, _REGISTERED = sys.modules, copyreg.dispatch_table
_HAS_GENERATIONS = "t" not in getattr(sys, "abiflags", "")  # free-threaded builds have none
_BY_NAME = {"main": "name", "source_lines": False, "code": None}

_NAMING = ("__mro__", "__module__", "__qualname__")
# The attributes that the choice of a repair depends on.
_DECIDING = (
    *("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__", "__new__", "__init__"),
    *("__eq__", "__hash__", "__repr__", "__getattr__", "__setattr__"),
    *("__setitem__", "__iter__", "items", "append", "extend", "update"),
)


class _Table(dict[int, "_OnClass"]):
    """The verdicts, by their classes' ids.

    Only a weak reference and its own cycle lead to it. So a full collection frees the table along
    with any dead class, and a verdict may hold its class and the methods that it compares.
    """

    def __init__(self) -> None:
        self.cycle = self


_table: Callable[[], _Table | None] = weakref.ref(_Table())


def _keep(key: int, verdict: "_OnClass") -> None:
    global _table
    if (table := _table()) is None:
        _table = weakref.ref(table := _Table())
        # Young collections come every few hundred objects, so this moves it out of their reach.
        if _HAS_GENERATIONS and gc.isenabled() and gc.get_threshold()[0]:
            gc.collect(1)
    table[key] = verdict


class Verdict:
    """One that spares nothing."""

    #: Whether the class is written by name, and there is nothing to note about that.
    is_by_name = False
    #: Whether no instance needs a repair. None until one has been met.
    is_plain: bool | None = False
    #: Otherwise, the reducer for those that need no repair, if there can be any.
    shortcut: Shortcut | None = None
    #: The modules of the class and its bases.
    libraries: tuple[str, ...] = ()


_NONE = Verdict()


class _OnClass(Verdict):
    """One on a class that is compiled or has a name, with the facts that it rests on."""

    def __init__(self, cls: Any, has_instance: bool) -> None:
        # The facts are noted first, so that a change by another thread makes the verdict void.
        self.cls, self.home, self.is_registered = cls, cls.__module__, cls in _REGISTERED
        self.libraries = tuple({str(base.__module__) for base in cls.__mro__[:-1]})
        self.is_from_main = self.home in MAIN_NAMES
        is_changeable = not cls.__flags__ & IMMUTABLE_TYPE
        deciding = [name for name in _DECIDING if is_changeable and hasattr(cls, name)]
        self.read = operator.attrgetter(*_NAMING, *deciding) if is_changeable else None
        self.attributes = self.read and self.read(cls)
        #: Of the deciding attributes, only this one can call for a repair by appearing.
        self.may_get_getattr = is_changeable and has_instance and "__getattr__" not in deciding
        #: The namespaces that must get no new name, each with its size and its newest name.
        self.namespaces: list[tuple[dict[str, Any], int, str | None]] = []
        self.find = operator.attrgetter(cls.__qualname__) if is_importable(cls) else None
        #: The variables that would make an instance a marker.
        self.watched: list[tuple[Mapping[str, Any], str]] = []

        # A module that is still being imported may yet get a text that it compares by identity.
        others = (_MODULES.get(name) for name in self.libraries if not is_standard(name))
        self.sizes = [(each, len(each)) for each in (getattr(m, "__dict__", {}) for m in others)]
        if has_instance and markers.has_only_identity(cls):
            bases = (base for base in cls.__mro__ if not base.__flags__ & IMMUTABLE_TYPE)
            self.sizes.append((_MODULES, len(_MODULES)))  # another may have an instance
            self._watch_names(*(held_by(vars(base))[0] for base in bases))
            self.may_get_getattr = False
        self.is_by_name = bool(self.find) and not any(map(markers.has_texts, self.libraries))
        self.is_plain = self._examine_instances() if has_instance else None
        watched = {id(each) for each, *_ in self.namespaces}
        self.sizes = [pair for pair in self.sizes if id(pair[0]) not in watched]

    def _watch_names(self, *namespaces: Mapping[str, Any]) -> None:
        for each in namespaces:
            if type(each) is dict and not any(each is known for known, *_ in self.namespaces):
                names = [None, *each]
                self.namespaces.append((each, len(names) - 1, names[-1]))

    def _examine_instances(self) -> bool:
        cls, dump = self.cls, DumpState(None, reducer_for, None, 5, _BY_NAME)
        # What a blank instance makes of a missing attribute can depend on anything.
        is_erratic = customizes(cls, "__getattr__") and not hasattr(cls, "__setstate__")
        if is_erratic or (places := markers.places_to_watch(cls)) is None:
            return False
        for namespace, names in places:
            self.watched += ((namespace, name) for name in names)
            self._watch_names(namespace)
        reducer = reducer_for(dump, cls, sees_markers=False)
        self.shortcut = getattr(reducer, "shortcut", None)
        return reducer is None


def on_class(cls: Any, has_instance: bool, main: str | None, marked: Collection[str]) -> Verdict:
    """The verdict that holds now. It is one function because calls are what costs here."""
    if is_marked(cls, marked):
        return _NONE
    table = _table()
    verdict: Any = table.get(id(cls)) if table else None
    try:
        holds = (
            verdict is not None
            and (verdict.read is None or verdict.read(cls) == verdict.attributes)
            and not (verdict.may_get_getattr and hasattr(cls, "__getattr__"))
            and (cls in _REGISTERED) is verdict.is_registered
            and (verdict.find is None or verdict.find(_MODULES[verdict.home]) is cls)
        )
        if holds:
            for namespace, size in verdict.sizes:
                if len(namespace) != size:
                    holds = False
            for namespace, size, newest in verdict.namespaces:
                if len(namespace) != size or next(reversed(namespace), None) is not newest:
                    holds = False
    except Exception:  # its name or an attribute is gone
        holds = False
    if not holds or (has_instance and verdict.is_plain is None):
        if not _can_have_a_verdict(cls, main):
            return _NONE
        _keep(id(cls), verdict := _OnClass(cls, has_instance))
    if verdict.is_from_main and sends_main_by_value(main):
        return _NONE
    if verdict.watched and has_instance:
        for namespace, name in verdict.watched:
            if type(namespace.get(name)) is cls:
                return _NONE
    return verdict  # type: ignore[no-any-return]


def _can_have_a_verdict(cls: Any, main: str | None) -> bool:
    home, metaclass = getattr(cls, "__module__", None), type(cls)
    if type(home) is not str or (home in MAIN_NAMES and sends_main_by_value(main)):
        return False
    if metaclass is not type and customizes(metaclass, "__hash__", "__eq__", "__getattribute__"):
        return False
    return bool(cls.__flags__ & IMMUTABLE_TYPE) or is_importable(cls)


def is_plainly_named(function: FunctionType, main: str | None, marked: Collection[str]) -> bool:
    """Whether it is written by name, and there is nothing to note about that."""
    home = function.__module__
    module = _MODULES.get(home) if type(home) is str else None
    if type(module) is not ModuleType or module.__dict__.get(function.__qualname__) is not function:
        return False
    return not (
        markers.has_texts(home)
        or is_marked(function, marked)
        or (home in MAIN_NAMES and sends_main_by_value(main))
    )
