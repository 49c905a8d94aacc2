"""The globals that a load may reach, and the errors for all others."""

import enum
import functools
import importlib
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from .._base.arrays import is_numpys_own_dtype
from .._base.errors import ForbiddenError
from .._base.naming import public_module
from .._base.paths import present_name
from .._base.scope import Result, call_with
from .._private_apis.torch import STORAGE_LOADER

Allow: TypeAlias = Iterable[Any] | str | type
#: A module and a qualified name in it.
Name: TypeAlias = tuple[str, str]

REBUILD = "anypickle._rebuild"
_MAKERS_OF_CODE = {("types", "CodeType"), ("types", "FunctionType"), ("marshal", "loads")}
# Their helpers build code, look up any name, or start an unrestricted load.
_REFUSED_MODULES = ("cloudpickle.", "dill.", "anypickle_plugins.")
_REBUILD_HELPERS = ("Channel", "first", "last", "receive", "router", "set_state")


class AllowList:
    """The names that one load may use. A load that starts inside it is held to them too."""

    def __init__(self, allow: Allow, outer: "AllowList | None") -> None:
        from .presets import BUILT_IN, PRESETS  # few programs need them

        self._outer = outer
        self._exact: set[Name] = set(BUILT_IN)
        self._dotted: set[str] = set()
        #: What the data got by name, and so shares with the rest of the program.
        self.shared: dict[int, Any] = outer.shared if outer else {}
        #: A weak reference to each stand-in that the data got, with the name that it asked for.
        self.stand_ins: list[tuple[Callable[[], Any], str, str]] = []
        for entry in [allow] if isinstance(allow, str | type) else allow:
            if not isinstance(entry, str):
                self._exact.add(_name_of(entry))
            elif entry in PRESETS:
                self._exact.update(PRESETS[entry])
            else:
                self._add_text(entry, list(PRESETS))

    def _add_text(self, text: str, presets: list[str]) -> None:
        module, _, name = text.rpartition(":" if ":" in text else ".")
        if not all(part.isidentifier() for part in (*module.split("."), *name.split("."))):
            raise ValueError(
                f"allow= got {text!r}, which is neither an exact name such as 'module.Class' "
                f"nor one of the presets {', '.join(presets)}"
            )
        self._exact.add(_usual((module, name)))
        if ":" not in text:
            self._dotted.add(text)

    def lists(self, module: str, name: str) -> bool:
        is_listed = _usual((module, name)) in self._exact or self._is_nested(module, name)
        return (
            is_listed
            and not _why_never(module, name)
            and (self._outer is None or self._outer.lists(module, name))
        )

    def _is_nested(self, module: str, name: str) -> bool:
        """A dotted name does not say where its module ends, but the definition itself does."""
        if "." not in name or f"{module}.{name}" not in self._dotted:
            return False
        found = _look_up(module, name)
        own_name = getattr(found, "__module__", ""), getattr(found, "__qualname__", "")
        return own_name == (module, name)

    def find(self, module: str, name: str) -> Any:
        if not self.lists(module, name):
            raise refusal(module, name)
        found = _look_up(module, name)
        self.shared[id(found)] = found
        return found


allow_list_in_force: ContextVar[AllowList | None] = ContextVar("anypickle.allow", default=None)


def restricted(allow: Allow | None, load: Callable[..., Result], *arguments: Any) -> Result:
    """Call `load` under this list, and under any that is in force already."""
    outer = allow_list_in_force.get()
    inner = outer if allow is None else AllowList(allow, outer)
    return call_with(allow_list_in_force, inner, load, *arguments)


def find_allowed(module: str, name: str) -> Any:
    """For a backend's `safe_globals`: this global, if `allow=` lists it."""
    return _current().find(module, name)


def check_changeable(obj: Any) -> None:
    """For a backend's `safe_globals`: raises unless the data may set `obj`'s state."""
    kind = type(obj)
    shared = type | FunctionType | BuiltinFunctionType | MethodType | ModuleType | enum.Enum
    if id(obj) in _current().shared or issubclass(kind, shared) or is_numpys_own_dtype(obj):
        name = getattr(obj, "__qualname__", None) or f"a {kind.__name__}"
        raise ForbiddenError(
            f"the data tries to change {name}, which the whole program shares. allow= forbids that."
        )


def refusal(module: str, name: str) -> ForbiddenError:
    reason = _why_never(module, name) or "allow= does not list. If you trust it, add it."
    return ForbiddenError(f"the data asks for {f'{module}.{name}'!r}, which {reason}")


def _current() -> AllowList:
    allow_list = allow_list_in_force.get()
    if allow_list is None:
        raise RuntimeError("no load with allow= is running")
    return allow_list


def _why_never(module: str, name: str) -> str | None:
    if (module, name) == STORAGE_LOADER:
        return 'calls an unrestricted loader. allow=["torch"] loads tensors without it.'
    is_helper = module == REBUILD and name.partition(".")[0] in _REBUILD_HELPERS
    if is_helper or (module, name) in _MAKERS_OF_CODE or f"{module}.".startswith(_REFUSED_MODULES):
        return "can make code or reach other names, so allow= cannot admit it."
    return None


def _usual(name: Name) -> Name:
    return present_name("__main__" if name[0] == "__mp_main__" else public_module(name[0]), name[1])


def _name_of(definition: Any) -> Name:
    module = getattr(definition, "__module__", None)
    name = getattr(definition, "__qualname__", None) or getattr(definition, "__name__", None)
    if not (callable(definition) and isinstance(module, str) and isinstance(name, str)):
        raise TypeError(f"allow= takes classes, functions, names and presets, not {definition!r}")
    return _usual((module, name))


def _look_up(module: str, name: str) -> Any:
    token = allow_list_in_force.set(None)  # a module that is allowed may load data of its own
    try:
        found = importlib.import_module(public_module(module))
    finally:
        allow_list_in_force.reset(token)
    return functools.reduce(getattr, name.split("."), found)
