"""Which functions and classes another process can find by name."""

import contextlib
import importlib
import sys
from importlib.machinery import BuiltinImporter
from types import FunctionType, MethodType
from typing import Any

from ._origin import MAIN_NAMES, is_from_main, module_name_of, namespace_of


def is_importable(obj: Any, name: str | None = None) -> bool:
    """Return whether `obj` is what its module holds under `name`, by default its qualified name."""
    name = name or obj.__qualname__
    module_name = module_name_of(obj, name)
    if not isinstance(module_name, str):
        return False
    if module_name not in sys.modules and module_name.rpartition(".")[0] in sys.modules:
        # A package may load a submodule only on demand, as numpy does `numpy.rec`.
        with contextlib.suppress(Exception):  # then nobody can import it
            importlib.import_module(module_name)
    return attribute_at(module_name, name) is obj


def attribute_at(module_name: str, path: str) -> Any:
    """Return what an imported module has at a dotted path, or else None."""
    found: Any = sys.modules.get(module_name)
    for part in path.split("."):
        found = None if found is None else getattr(found, part, None)
    return found


def is_exported_function(function: FunctionType) -> bool:
    """Return whether a module other than `__main__` holds a function under its own name."""
    home = function.__module__
    members = namespace_of(sys.modules.get(home)) if type(home) is str else {}
    return members.get(function.__qualname__) is function and home not in MAIN_NAMES


def public_module(name: str) -> str:
    """Python 3.13 writes paths under a private module's name, which earlier ones lack."""
    return "pathlib" if name == "pathlib._local" else name


def present_place(module: str, name: str) -> tuple[str, str]:
    """Return where this Python has what another one wrote under a private name."""
    is_replaced = module == "dataclasses" and name in ("_KW_ONLY_TYPE", "_MISSING_TYPE")
    if is_replaced and sys.version_info >= (3, 15):
        return "builtins", "sentinel"
    return public_module(module), name


def split_exact_name(text: str) -> tuple[str, str] | None:
    """The module and name in `module.Name` or `module:Outer.Inner`."""
    module, _, name = text.rpartition(":" if ":" in text else ".")
    is_exact = all(part.isidentifier() for part in (*module.split("."), *name.split(".")))
    return (module, name) if is_exact else None


def is_found_by_name(method: MethodType) -> bool:
    """Return whether pickle, which writes a bound method as object and name, would get it back."""
    owner = method.__self__ if issubclass(type(method.__self__), type) else type(method.__self__)
    name = getattr(method.__func__, "__name__", "")
    found = getattr(owner, name, None) or getattr(type(owner), name, None)
    return getattr(found, "__func__", found) is method.__func__


def main_is_interactive() -> bool:
    """Return whether `__main__` is a notebook, a REPL, `-c` or standard input, and no script."""
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    path = main.get("__file__")
    if not isinstance(path, str) or path.startswith("<"):
        return True
    # A notebook such as marimo's names its file there, but nothing has run that file as a script.
    loader = main.get("__loader__", path)
    is_run_by_runpy = "__cached__" in main or main.get("__name__") == "__mp_main__"
    is_made_by_hand = loader is None and not is_run_by_runpy
    if is_made_by_hand or (loader is BuiltinImporter and not hasattr(sys, "frozen")):
        return True
    # Editors give their IPython consoles a __file__, and the REPL of 3.13 leaves its own there.
    return "_ih" in main or main.get("__package__") == "_pyrepl"


def is_interactive_definition(obj: Any) -> bool:
    is_definition = issubclass(type(obj), type | FunctionType)
    return is_definition and is_from_main(obj) and main_is_interactive()
