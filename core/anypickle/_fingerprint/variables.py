"""What a function takes from outside: globals, builtins, imports, and attributes of modules."""

import builtins
import functools
import importlib
import importlib.util
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from .._base.functions import attribute_chains, names_in
from .._base.guesses import globals_in_strings, strings_of
from .._base.naming import split_exact_name
from .._base.parts import own_dict
from .bytecode import imports_in
from .libraries import release_of, release_of_globals, release_without_importing

_EVALUATING = {"eval", "exec", "globals"}
_IMPORTING = {"import_module", "__import__"}
# Each shell has its own.
_OF_SHELLS = {"In", "Out", "display", "exit", "get_ipython", "help", "input", "open", "quit"}
_OF_A_MODULE = {"__all__", "__doc__", "__getattr__", "__version__"}


def variables_of(function: Any) -> dict[str, Any]:
    """By their steps in a path."""
    code, namespace = function.__code__, function.__globals__
    found: dict[str, Any] = {}
    for name in _outside_names(code):
        value = namespace.get(name, found)
        if value is found:
            value = function.__builtins__.get(name, found)
            is_stock = type(value) in (BuiltinFunctionType, type) and value.__name__ == name
            if value is not found and not (is_stock and value is vars(builtins).get(name)):
                found |= {} if _is_a_shells(name, value) else {f".<builtin {name}>": value}
        elif name == "__name__":
            found[".<global __name__>"] = "__main__" if value == "__mp_main__" else value
        elif not _is_a_shells(name, value):
            found |= uses_of(f".<global {name}>", value, code, name)
    for each in imports_in(code):
        name = "." * each.level + each.module
        step = f".<import {name}>" + "".join(f".{part}" for part in each.path)
        value = _imported(name, namespace.get("__package__"), each.path, each.is_from)
        found |= uses_of(step, value, code, each.variable)
    if code.co_names:
        found |= _named_by_text(function)
    return found


def uses_of(step: str, value: Any, code: CodeType, variable: str | None) -> dict[str, Any]:
    """Of a module, only the attributes that the code names, unless it hands the module on."""
    if not issubclass(type(value), ModuleType) or variable is None:
        return {step: value}
    found: dict[str, Any] = {}
    for chain in _chains_from(code, variable):
        reached, path = value, step
        for name in chain:
            if not issubclass(type(reached), ModuleType) or name not in own_dict(reached):
                break
            if release_of_globals(own_dict(reached)):
                found |= _patches(reached, path, chain[path.count(".") - step.count(".") :])
                break
            reached, path = own_dict(reached)[name], f"{path}.{name}"
        if not path.endswith(".__file__"):
            found[path] = reached
    return found


def contents_of(namespace: dict[str, Any]) -> dict[str, Any]:
    """All of a module's variables, but for its ties to its file and a shell's history."""
    is_shell = "_ih" in namespace
    return {
        name: namespace[name]
        for name in sorted(filter(lambda name: type(name) is str, list(namespace)))
        if name in _OF_A_MODULE or not (name.startswith("__") and name.endswith("__"))
        if not (is_shell and _is_history(name))
    }


def is_users(value: Any) -> bool:
    function = (
        getattr(value, "__func__", value) if type(value) in (classmethod, staticmethod) else value
    )
    function = function.fget if type(function) is property else function
    if type(function) is FunctionType:
        return release_of_globals(function.__globals__) is None
    return (
        issubclass(type(value), type)
        and value.__module__ in sys.modules
        and not release_of(value.__module__)
    )


def _patches(module: Any, path: str, names: Iterable[str]) -> dict[str, Any]:
    """What the user has put in the place of a library's function."""
    for name in names:
        module, path = own_dict(module).get(name), f"{path}.{name}"
        if is_users(module):
            return {path: module}
    return {}


def _is_a_shells(name: str, value: Any) -> bool:
    return (
        name in _OF_SHELLS - {"In", "Out"}
        and callable(value)
        and not is_users(value)
        and (name != "open" or getattr(value, "__wrapped__", value) is open)
    )


def _is_history(name: str) -> bool:
    is_numbered = name.startswith("_") and (name.lstrip("_i") or "0").isdigit()
    return is_numbered or name in _OF_SHELLS or name in ("_ih", "_oh", "_dh", "_exit_code")


@functools.lru_cache(maxsize=4096)
def _outside_names(code: CodeType) -> list[str]:
    # The body of a class reads `__name__` only to note its module.
    in_classes = set(names_in(code, "LOAD_NAME")) - {"__name__"}
    return sorted({*names_in(code, "LOAD_GLOBAL", "OR_GLOBALS"), *in_classes} - {"__file__"})


@functools.lru_cache(maxsize=4096)
def _chains_from(code: CodeType, variable: str) -> list[tuple[str, ...]]:
    return sorted(chain[1:] for chain in attribute_chains(code) if chain[0] == variable)


def _imported(name: str, package: str | None, path: tuple[str, ...], is_from: bool) -> Any:
    """The user's own modules are imported to be seen. A library is only looked for."""
    try:
        absolute = importlib.util.resolve_name(name, package)
        release, exists = release_without_importing(".".join([absolute, *path[:is_from]]))
        if release:
            return release
        module = importlib.import_module(absolute)
        found = module if is_from else sys.modules[absolute.partition(".")[0]]
        for part in path:
            is_submodule = exists and not hasattr(found, part)
            found = (
                importlib.import_module(f"{absolute}.{part}")
                if is_submodule
                else getattr(found, part)
            )
    except (ImportError, AttributeError) as error:  # the function may be ready for that
        return "missing", getattr(error, "name", None)
    return found


def _named_by_text(function: FunctionType) -> dict[str, Any]:
    """When in doubt, a function that looks up names while it runs depends on all that it might."""
    code, namespace = function.__code__, function.__globals__
    names = _every_name(code)
    is_open = not _EVALUATING.isdisjoint(_outside_names(code)) or {"sys", "modules"} <= names
    guessed = contents_of(namespace) if is_open else globals_in_strings(function)
    found = {f".<global {name}>": guessed[name] for name in sorted(guessed)}
    if not _IMPORTING.isdisjoint(names):
        for text in sorted(set(strings_of(function))):
            if split_exact_name(f"{text.lstrip('.')}.name"):
                module = _imported(text, namespace.get("__package__"), (), True)
                found[f".<import {text}>"] = module
    return found


@functools.lru_cache(maxsize=4096)
def _every_name(code: CodeType) -> frozenset[str]:
    return frozenset(names_in(code, "GLOBAL", "NAME", "ATTR", "METHOD", "IMPORT"))


def mentions(function: Any, name: str) -> bool:
    function = (
        getattr(function, "__func__", None)
        if type(function) in (classmethod, staticmethod)
        else function
    )
    return type(function) is FunctionType and name in _every_name(function.__code__)
