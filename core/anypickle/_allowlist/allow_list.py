"""The globals that a load may reach, and the errors for all others."""

import enum
import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from .._backends.offer_kinds import PRESETS
from .._backends.offers import BUILT_IN_PRESETS, offered
from .._errors import ForbiddenError, PluginError
from .._private_apis.torch import STORAGE_LOADER
from .._publishing import present_name
from .._renames import Target, target_of
from .._scope import Result, call_with
from ..introspection._naming import public_module, split_exact_name

Allow: TypeAlias = Iterable[Any] | str | type
#: A module and a qualified name in it.
Name: TypeAlias = tuple[str, str]

REBUILD = "anypickle._rebuild"
_MAKERS_OF_CODE = {("types", "CodeType"), ("types", "FunctionType"), ("marshal", "loads")}
# Their helpers build code, look up any name, or start an unrestricted load.
_REFUSED_MODULES = ("cloudpickle.", "dill.", "anypickle_plugins.")
_REBUILD_HELPERS = ("Channel", "check_python", "first", "last", "receive", "router", "set_state")
_ENTRIES = "allow= takes classes, functions, exact names such as 'module.Class', and presets"
_BUILT_IN = frozenset(
    ("builtins", name)
    for name in (
        *("bool", "bytearray", "bytes", "complex", "dict", "float", "frozenset", "int", "list"),
        *("object", "range", "set", "slice", "str", "tuple", "Ellipsis"),
    )
)


class AllowList:
    """The names that one load may use. A load that starts inside it is held to them too."""

    def __init__(self, allow: Allow, outer: "AllowList | None") -> None:
        self._outer = outer
        self._exact: set[Name] = set(_BUILT_IN)
        self._dotted: set[str] = set()
        #: What the data got by name, and so shares with the rest of the program.
        self.shared: dict[int, Any] = outer.shared if outer else {}
        #: A weak reference to each stand-in that the data got, with the name that it asked for.
        self.stand_ins: list[tuple[Callable[[], Any], str, str]] = []
        for entry in [allow] if isinstance(allow, str | type) else allow:
            if isinstance(entry, str):
                is_preset = "." not in entry and ":" not in entry
                exact, dotted = _names_in(_preset(entry) if is_preset else (entry,))
                self._exact |= exact
                self._dotted |= dotted
            else:
                self._exact.add(_name_of(entry))

    def lists(self, module: str, name: str) -> bool:
        is_listed = _usual((module, name)) in self._exact or self._is_nested(module, name)
        is_passed_on = self._outer is None or self._outer.lists(module, name)
        return is_listed and is_passed_on and not _why_never(module, name)

    def _is_nested(self, module: str, name: str) -> bool:
        """A dotted name does not say where its module ends, but the definition itself does."""
        if "." not in name or f"{module}.{name}" not in self._dotted:
            return False
        found = look_up(module, name)
        own_name = getattr(found, "__module__", ""), getattr(found, "__qualname__", "")
        return own_name == (module, name)

    def find(self, module: str, name: str, given: tuple[Any, ...] = ()) -> Any:
        """The arguments are those of a `Target`."""
        if not self.lists(module, name):
            raise refusal(module, name)
        found = given[0] if given else look_up(module, name)
        self.shared[id(found)] = found
        return found


allow_list_in_force: ContextVar[AllowList | None] = ContextVar("anypickle.allow", default=None)


def restricted(allow: Allow | None, load: Callable[..., Result], *arguments: Any) -> Result:
    """Call `load` under this list, and under any that is in force already."""
    outer = allow_list_in_force.get()
    inner = outer if allow is None else AllowList(allow, outer)
    return call_with(allow_list_in_force, inner, load, *arguments)


def find_allowed(module: str, name: str) -> Any:
    """For a backend's `safe_globals`: this global, if `allow=` lists it under its present name."""
    return _current().find(*target_of(module, name))


def find_listed(module: str, name: str) -> Any:
    """The same for a name that is not the data's, and so is not renamed."""
    return _current().find(module, name)


def check_changeable(obj: Any) -> None:
    """For a backend's `safe_globals`: raises unless the data may set `obj`'s state."""
    kind = type(obj)
    shared = type | FunctionType | BuiltinFunctionType | MethodType | ModuleType | enum.Enum
    is_numpys_dtype = kind.__module__ == "numpy.dtypes" and obj.isbuiltin
    if id(obj) in _current().shared or issubclass(kind, shared) or is_numpys_dtype:
        name = getattr(obj, "__qualname__", None) or f"a {kind.__name__}"
        raise ForbiddenError(
            f"the data tries to change {name}, which the whole program shares. allow= forbids that."
        )


def refusal(module: str, name: str, others: Iterable[Name] = ()) -> ForbiddenError:
    """The error for a name that is not allowed, and for any others."""
    names = tuple(dict.fromkeys([(module, name), *others]))
    addable = [each for each in names if not _why_never(*each)]
    parts = [f"{'.'.join(each)!r}, which {why}" for each in names if (why := _why_never(*each))]
    if addable:
        quoted = ", ".join(repr(".".join(each)) for each in addable)
        them = "it" if len(addable) == 1 else "them"
        advice = f"If you trust {them}, add {them}.{_presets_with(addable)}"
        parts.insert(0, f"{quoted}, which allow= does not list. {advice}")
    error = ForbiddenError("the data asks for " + " It also asks for ".join(parts))
    error._unlisted = names
    return error


def _presets_with(names: list[Name]) -> str:
    """A hint at the fewest built-in presets that help."""
    contents = {preset: _names_in(_preset(preset))[0] for preset in BUILT_IN_PRESETS}
    missing, hints = set(map(_usual, names)), ""
    while True:
        best = max(contents, key=lambda each: (len(contents[each] & missing), -len(contents[each])))
        if not (count := len(contents[best] & missing)):
            return hints
        hints += f" The preset {best!r} has {'it' if len(names) == 1 else f'{count} of them'}."
        missing -= contents[best]


def _preset(name: str) -> tuple[str, ...]:
    try:
        built_in = f"{__package__}.presets" if name in BUILT_IN_PRESETS else None
        names: tuple[str, ...] = offered(PRESETS, name, built_in)
    except PluginError as error:
        raise PluginError(f"{_ENTRIES}, and {error}") from error.__cause__
    return names


@functools.lru_cache(maxsize=1024)
def _names_in(texts: tuple[str, ...]) -> tuple[frozenset[Name], frozenset[str]]:
    """The names as they are split, and those that do not say where their module ends."""
    exact = set()
    for text in texts:
        if (name := split_exact_name(text)) is None:
            raise ValueError(f"{_ENTRIES}, not {text!r}")
        exact.add(_usual(name))
    return frozenset(exact), frozenset(text for text in texts if ":" not in text)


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
        raise TypeError(f"{_ENTRIES}, not {definition!r}")
    return _usual((module, name))


def look_up(module: str, name: str) -> Any:
    # A module that is allowed may load data of its own.
    found = call_with(allow_list_in_force, None, Target(public_module(module), "").find)
    return functools.reduce(getattr, name.split("."), found)
