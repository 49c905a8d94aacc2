"""Which modules' code travels by value although it has a name."""

import os
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

from anypickle import toolkit
from anypickle.introspection import MAIN_NAMES, origin, own_dict

from ._private_apis import was_imported

# Asking the import system reads folders. Each verdict is kept with the spec that it is about.
_verdicts: dict[str, tuple[Any, bool]] = {}


def is_sent_whole(definition: Any, registered: Collection[str]) -> bool:
    """Return whether a module or definition is marked, or no other process could import it."""
    if toolkit.is_marked(definition, registered):
        return True
    is_module = issubclass(type(definition), ModuleType)
    name = getattr(definition, "__name__" if is_module else "__module__", None)
    if type(name) is not str or name not in sys.modules or _is_reachable(name):
        return False
    return toolkit.is_marked(definition, [name])  # which compiled code cannot be


def _is_reachable(name: str) -> bool:
    """Return whether `import` would give another process this very module."""
    module = sys.modules.get(name)
    spec = own_dict(module).get("__spec__")
    if spec is not None and (known := _verdicts.get(name)) and known[0] is spec:
        return known[1]
    package = name.rpartition(".")[0]
    if module is None or (package and not _is_reachable(package)):
        is_reachable = False
    elif was_imported(spec) or name in MAIN_NAMES or not issubclass(type(module), ModuleType):
        is_reachable = True
    else:
        # A package makes some modules by hand whenever it is imported, and so does a library.
        is_remade = (package and spec is None) or origin(module) != "local"
        is_reachable = bool(is_remade or (spec and _is_found(name, package, spec)))
    _verdicts[name] = spec, is_reachable
    return is_reachable


def _is_found(name: str, package: str, spec: Any) -> bool:
    path = own_dict(sys.modules[package]).get("__path__", []) if package else None
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    found = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
    if found is None:
        return False
    return os.path.realpath(found.origin or "") == os.path.realpath(spec.origin or "")
