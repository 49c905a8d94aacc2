"""Which functions and classes another process can find by name."""

import contextlib
import importlib
import sys
from importlib.machinery import BuiltinImporter
from types import FunctionType, MethodType
from typing import Any

# multiprocessing imports the parent's script under the second name.
_MAIN_NAMES = ("__main__", "__mp_main__")


def is_importable(obj: Any, name: str | None = None) -> bool:
    """Whether `obj` is what its module holds under `name`, by default its qualified name."""
    name = name or obj.__qualname__
    module_name = _module_name(obj, name)
    return isinstance(module_name, str) and _follow(_module(module_name), name) is obj


def _module(name: str) -> Any:
    if name not in sys.modules and name.rpartition(".")[0] in sys.modules:
        # A package may load a submodule only on demand, as numpy does `numpy.rec`.
        with contextlib.suppress(Exception):  # then nobody can import it
            importlib.import_module(name)
    return sys.modules.get(name)


def _follow(found: Any, name: str) -> Any:
    for part in name.split("."):
        found = getattr(found, part, None)
    return found


def _module_name(obj: Any, name: str) -> object:
    """Where pickle would look for `obj`: it searches for one that does not say."""
    if (module_name := getattr(obj, "__module__", None)) is not None:
        return module_name
    for module_name, module in list(sys.modules.items()):
        if module_name not in _MAIN_NAMES:
            top, _, rest = name.partition(".")
            found = getattr(module, "__dict__", {}).get(top)
            if (_follow(found, rest) if rest else found) is obj:
                return module_name
    return "__main__"


def public_module(name: str) -> str:
    """Python 3.13 writes paths under a private module's name, which earlier ones lack."""
    return "pathlib" if name == "pathlib._local" else name


def split_exact_name(text: str) -> tuple[str, str] | None:
    """The module and name in `module.Name` or `module:Outer.Inner`."""
    module, _, name = text.rpartition(":" if ":" in text else ".")
    is_exact = all(part.isidentifier() for part in (*module.split("."), *name.split(".")))
    return (module, name) if is_exact else None


def is_found_by_name(method: MethodType) -> bool:
    """Whether pickle, which writes a bound method as its object and a name, would get it back."""
    owner = method.__self__ if issubclass(type(method.__self__), type) else type(method.__self__)
    name = getattr(method.__func__, "__name__", "")
    found = getattr(owner, name, None) or getattr(type(owner), name, None)
    return getattr(found, "__func__", found) is method.__func__


def is_from_main(obj: Any) -> bool:
    """Whether `obj` was defined in the running script or notebook."""
    return _module_name(obj, getattr(obj, "__qualname__", "")) in _MAIN_NAMES


def main_is_interactive() -> bool:
    """Whether `__main__` is a notebook, a REPL, `-c` or standard input, which nobody can rerun."""
    main = getattr(sys.modules.get("__main__"), "__dict__", {})
    path = main.get("__file__")
    if not isinstance(path, str) or path.startswith("<"):
        return True
    # A notebook such as marimo's names its file there, but nothing has run that file as a script.
    loader = main.get("__loader__", path)
    is_made_by_hand = loader is None and "__cached__" not in main
    if is_made_by_hand or (loader is BuiltinImporter and not hasattr(sys, "frozen")):
        return True
    # Editors give their IPython consoles a __file__, and the REPL of 3.13 leaves its own there.
    return "_ih" in main or main.get("__package__") == "_pyrepl"


def is_interactive_definition(obj: Any) -> bool:
    is_definition = issubclass(type(obj), type | FunctionType)
    return is_definition and is_from_main(obj) and main_is_interactive()
