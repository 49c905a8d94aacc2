"""Which modules another process could import, and which are the user's own."""

import os
import sys
from types import ModuleType
from typing import Any

from .._private_apis.interpreter import was_imported
from ._origin import INSTALL_FOLDERS, MAIN_NAMES, name_and_file, namespace_of, origin

# These read folders, so each verdict is kept with the spec that it is about.
_verdicts: dict[str, tuple[Any, bool]] = {}
_own: dict[str, tuple[Any, bool]] = {}


def is_own_module(name: object) -> bool:
    """Return whether an imported module is the user's: no script, and not standard or installed."""
    if type(name) is not str or not (namespace := namespace_of(sys.modules.get(name))):
        return False
    spec = namespace.get("__spec__")
    if (known := _own.get(name)) is None or known[0] is not spec:
        is_own = spec is not None and namespace.get("__name__") == name
        known = _own[name] = spec, is_own and is_own_file(name, _location(name, namespace))
    return known[1]


def _location(name: str, namespace: dict[str, Any]) -> str:
    folders = (os.path.join(each, "__init__.py") for each in namespace.get("__path__", ()))
    return name_and_file(name)[1] or next(folders, "")


def is_own_file(name: str, file: str) -> bool:
    """Return whether a module of this name, from this file, would be one of the user's own."""
    if not file or name.partition(".")[0] in ("anypickle", "anypickle_plugins"):
        return False
    is_installed = any(part in INSTALL_FOLDERS for part in file.split(os.sep))
    return not is_installed and origin({"__name__": name, "__file__": file}) == "local"


def is_reachable_module(name: str) -> bool:
    """Return whether `import` would give another process this very module."""
    module = sys.modules.get(name)
    spec = namespace_of(module).get("__spec__")
    if spec is not None and (known := _verdicts.get(name)) and known[0] is spec:
        return known[1]
    package = name.rpartition(".")[0]
    if module is None or (package and not is_reachable_module(package)):
        verdict = False
    elif was_imported(spec) or name in MAIN_NAMES or not issubclass(type(module), ModuleType):
        verdict = True
    else:
        # A package makes some modules by hand whenever it is imported, and so does a library.
        is_remade = (package and spec is None) or origin(module) != "local"
        verdict = bool(is_remade or (spec and _is_found(name, package, spec)))
    _verdicts[name] = spec, verdict
    return verdict


def _is_found(name: str, package: str, spec: Any) -> bool:
    path = namespace_of(sys.modules[package]).get("__path__", []) if package else None
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    found = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
    if found is None:
        return False
    return os.path.realpath(found.origin or "") == os.path.realpath(spec.origin or "")
