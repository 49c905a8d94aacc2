"""`allow=`: which globals a load may reach."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias

from ._errors import ForbiddenError
from ._naming import public_module

Allow: TypeAlias = Iterable[Any] | str | type
#: A module and a qualified name in it.
Name: TypeAlias = tuple[str, str]

_MAKERS_OF_CODE = {("types", "CodeType"), ("types", "FunctionType"), ("marshal", "loads")}
# Their helpers build code, look up any name, or start an unrestricted load.
_REFUSED_MODULES = ("cloudpickle.", "dill.", "anypickle_plugins.", "anypickle._rebuild.")
_UNRESTRICTED_LOADERS = {("torch.storage", "_load_from_bytes")}


class Restriction:
    """What one load may do. A load that starts inside it is held to it too."""

    def __init__(self, allow: Allow, outer: "Restriction | None") -> None:
        from ._presets import BUILT_IN, PRESETS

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
        return (getattr(found, "__module__", ""), getattr(found, "__qualname__", "")) == (
            module,
            name,
        )

    def find(self, module: str, name: str) -> Any:
        if not self.lists(module, name):
            raise refusal(module, name)
        found = _look_up(module, name)
        self.shared[id(found)] = found
        return found


in_force: ContextVar[Restriction | None] = ContextVar("anypickle.allow", default=None)


@contextlib.contextmanager
def restricting(allow: Allow | None) -> Iterator[None]:
    outer = in_force.get()
    token = in_force.set(outer if allow is None else Restriction(allow, outer))
    try:
        yield
    finally:
        in_force.reset(token)


def find_allowed(module: str, name: str) -> Any:
    """For a backend's `safe_globals`: this global, if `allow=` lists it."""
    return _current().find(module, name)


def check_changeable(obj: Any) -> None:
    """For a backend's `safe_globals`: raises unless the data may set `obj`'s state."""
    import enum
    from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

    kind = type(obj)
    shared = type | FunctionType | BuiltinFunctionType | MethodType | ModuleType | enum.Enum
    is_numpys_own = kind.__module__ == "numpy.dtypes" and obj.isbuiltin
    if id(obj) in _current().shared or issubclass(kind, shared) or is_numpys_own:
        name = getattr(obj, "__qualname__", None) or f"a {kind.__name__}"
        raise ForbiddenError(
            f"the data tries to change {name}, which the whole program shares. allow= forbids that."
        )


def refusal(module: str, name: str) -> ForbiddenError:
    reason = _why_never(module, name) or "allow= does not list. If you trust it, add it."
    return ForbiddenError(f"the data asks for {f'{module}.{name}'!r}, which {reason}")


def _current() -> Restriction:
    restriction = in_force.get()
    if restriction is None:
        raise RuntimeError("no load with allow= is running")
    return restriction


def _why_never(module: str, name: str) -> str | None:
    if (module, name) in _UNRESTRICTED_LOADERS:
        return 'calls an unrestricted loader. allow=["torch"] loads tensors without it.'
    if (module, name) in _MAKERS_OF_CODE or f"{module}.".startswith(_REFUSED_MODULES):
        return "can make code or reach other names, so allow= cannot admit it."
    return None


def _usual(name: Name) -> Name:
    return "__main__" if name[0] == "__mp_main__" else public_module(name[0]), name[1]


def _name_of(definition: Any) -> Name:
    module = getattr(definition, "__module__", None)
    name = getattr(definition, "__qualname__", None) or getattr(definition, "__name__", None)
    if not (callable(definition) and isinstance(module, str) and isinstance(name, str)):
        raise TypeError(f"allow= takes classes, functions, names and presets, not {definition!r}")
    return _usual((module, name))


def _look_up(module: str, name: str) -> Any:
    import importlib

    token = in_force.set(None)  # a module that is allowed may load data of its own
    try:
        found = importlib.import_module(public_module(module))
    finally:
        in_force.reset(token)
    for part in name.split("."):
        found = getattr(found, part)
    return found
