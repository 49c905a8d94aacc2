"""`by_value`: marking importable code for receivers that do not have it."""

import sys
from collections.abc import Collection
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType, ModuleType
from typing import Any, TypeVar

Marked = TypeVar("Marked")

# Names, not objects: a decorator applied after by_value may put another object under the name.
_modules: set[str] = set()
_definitions: set[tuple[str, str]] = set()


def by_value(target: Marked) -> Marked:
    """Make a function, class, module or package travel by value. Returns it, so it can decorate.

    The mark covers what is defined inside the target, but not what the target merely uses.
    """
    name = getattr(target, "__qualname__", None)
    module = getattr(target, "__name__" if isinstance(target, ModuleType) else "__module__", "")
    if not isinstance(target, ModuleType) and not isinstance(name, str):
        raise TypeError(f"by_value marks a function, a class or a module, not {target!r}")
    if isinstance(target, BuiltinFunctionType) or _is_compiled(module):
        raise TypeError(f"{target!r} is compiled code, which cannot travel by value")
    if isinstance(target, ModuleType):
        _modules.add(module)
    else:
        _definitions.add((module, str(name)))
    return target


def is_marked(obj: Any, modules: Collection[str] = ()) -> bool:
    """Whether `by_value` was applied to a definition or module, or to one that contains it.

    `modules` names further ones that count as marked.
    """
    if not _modules and not _definitions and not modules:
        return False
    if issubclass(type(obj), ModuleType):
        module, name = getattr(obj, "__name__", None), ""
    else:
        module, name = getattr(obj, "__module__", None), getattr(obj, "__qualname__", "")
    if not isinstance(module, str):
        return False
    if any((module, prefix) in _definitions for prefix in _prefixes(name)):
        return True
    is_inside = any(prefix in _modules or prefix in modules for prefix in _prefixes(module))
    return is_inside and not _is_compiled(module)


def module_contents(module: ModuleType) -> dict[str, Any]:
    """What a module takes along by value: all but its ties to this process's import system."""
    local = ("__builtins__", "__loader__", "__spec__")
    contents = {name: value for name, value in vars(module).items() if name not in local}
    if "__path__" in contents:
        contents["__path__"] = list(contents["__path__"])
    return contents


def _prefixes(dotted: str) -> list[str]:
    parts = dotted.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


def _is_compiled(module_name: str) -> bool:
    path = getattr(sys.modules.get(module_name), "__file__", None) or ""
    return module_name in sys.builtin_module_names or path.endswith(tuple(EXTENSION_SUFFIXES))
