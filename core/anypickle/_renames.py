"""`rename=`: where the definitions that data names are now."""

import contextlib
import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from ._errors import LoadError
from ._private_apis.pickle import python3_name
from ._scope import Result, call_with
from .introspection._naming import present_place, public_module

#: From old dotted names, of definitions or of modules, to new names or to the objects themselves.
Rename: TypeAlias = Mapping[str, Any]

# By their packages. Data calls these with the name of a module, or of something in one.
_IMPORTERS = {
    ("importlib", "import_module"),
    ("pkgutil", "resolve_name"),
    ("cloudpickle", "subimport"),
    ("dill", "_import_module"),
}

renames_in_force: ContextVar[Rename | None] = ContextVar("anypickle.rename", default=None)


class Target(NamedTuple):
    """A module and a path in it, which may be empty."""

    module: str
    path: str
    #: The object itself, if the caller gave that.
    given: tuple[Any, ...] = ()

    def find(self) -> Any:
        if self.given:
            return self.given[0]
        # A module that is imported may load data of its own.
        module = call_with(renames_in_force, None, importlib.import_module, self.module)
        return functools.reduce(getattr, self.path.split("."), module) if self.path else module


def renaming(rename: Rename | None, load: Callable[..., Result], *arguments: Any) -> Result:
    """Call `load` with these renames, above any that are in force already."""
    if rename is None:
        return load(*arguments)
    table = {**(renames_in_force.get() or {}), **checked_renames(rename)}
    return call_with(renames_in_force, table or None, load, *arguments)


def checked_renames(rename: object) -> dict[str, Any]:
    if not isinstance(rename, Mapping):
        raise TypeError(f"rename= is a mapping from old names to new ones, not {rename!r}")
    for old, new in rename.items():
        if not isinstance(old, str) or new is None:
            raise TypeError(
                f"rename= maps a dotted name to a name or an object, not {old!r}: {new!r}"
            )
        for name in (old, new) if isinstance(new, str) else (old,):
            parts = name.replace(":", ".", 1).split(".")
            if not all(part and not any(c.isspace() or c in ":*" for c in part) for part in parts):
                raise ValueError(
                    f"rename= takes names such as 'module', 'module.Class' and "
                    f"'module:Outer.Inner', not {name!r}"
                )
    return {old.replace(":", "."): new for old, new in rename.items()}


def renamed(module: str, path: str) -> Target | None:
    """By the longest old name that covers it. A new name is not renamed again."""
    if (table := renames_in_force.get()) is None:
        return None
    packages = ("__main__" if module == "__mp_main__" else public_module(module)).split(".")
    parts = packages + (path.split(".") if path else [])
    end = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in table), None)
    if end is None:
        return None
    new, rest = table[".".join(parts[:end])], parts[end:]
    is_module = end <= len(packages)
    if isinstance(new, ModuleType) and sys.modules.get(new.__name__) is new and is_module:
        new = new.__name__
    if not isinstance(new, str):
        found = functools.reduce(getattr, rest, new)
        home, name = getattr(found, "__module__", None), getattr(found, "__qualname__", None)
        return Target(str(home), name or f"<{type(found).__name__} object>", (found,))
    if is_module and ":" not in new:
        return Target(".".join([new, *packages[end:]]), path)
    home, _, name = new.rpartition(":" if ":" in new else ".")
    if not home:
        raise LoadError(f"rename= gives {new!r} for {module}.{path}, and must say in which module")
    return Target(home, ".".join([name, *rest]))


def target_of(module: str, path: str) -> Target:
    return renamed(module, path) or Target(public_module(module), path)


def find_renamed(module: str, path: str = "") -> Any:
    """For a backend's helpers: what data means by this module, or by this path in it."""
    return target_of(module, path).find()


def is_renamed(module: str, path: str) -> bool:
    """For a backend's helpers: whether a `rename=` in force covers this definition."""
    with contextlib.suppress(AttributeError):  # it leads into an object that lacks it
        return renamed(module, path) is not None
    return False


def find_global(usual: Callable[[str, str], Any], module: str, name: str) -> Any:
    """An unpickler's `find_class`, where `usual` is the one that it had."""
    if renames_in_force.get() is None:
        return usual(*present_place(module, name))
    if target := renamed(module, name) or renamed(*python3_name(module, name)):
        return target.find()
    found = call_with(renames_in_force, None, usual, *present_place(module, name))
    is_importer = (module.partition(".")[0], name) in _IMPORTERS
    return _Importer(found, f"{module}:{name}") if is_importer else found


class _Importer:
    """A function that imports by name, with the renames in force. After the load there are none."""

    def __init__(self, function: Callable[..., Any], place: str) -> None:
        self.__wrapped__, self._place = function, place

    def __call__(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        module, _, path = name.partition(":")
        target = renamed(module, path)
        return target.find() if target else self.__wrapped__(name, *arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._place,)
