"""The paths under which pickles name anypickle's own classes and functions.

A pickle names a definition by its `__module__`. So each that a user can get hold of is given a
public or permanent one by `publish`, and the private modules are free to move.

Commit 627dd07 let private paths into pickles. `_OLD_PATHS` keeps those loading.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

# A module and where its names are now, or a single name that went elsewhere. All under anypickle.
_OLD_PATHS = {
    "_allow": "toolkit",
    "_backend": "_backends.backend",
    "_backend:Chain": "_rebuild:Chain",
    "_by_value": "toolkit",
    "_errors": "_base.errors",
    "_explain": "_diagnosis.report",
    "_explain:explain": "_switch.explain:explain",
    "_inspector": "_diagnosis.inspector",
    "_naming": "toolkit",
    "_pickler_backend": "_backends.pickler_backend",
    "_problems": "_diagnosis.problems",
    "_scope": "_base.scope",
    "_selection": "_rebuild",
    "_stand_ins": "toolkit",
    "_state": "_base.state",
    "_walk": "_diagnosis.tree",
    "_walk:Walk": "_diagnosis.tree:ObjectTree",
    "checkpoint._open": "checkpoint",
    "pipes._branching": "pipes._stages.branching",
    "pipes._combining": "pipes._stages.combining",
    "pipes._driving": "pipes._engine.driving",
    "pipes._epochs": "pipes.torch",
    "pipes._errors": "pipes._engine.errors",
    "pipes._graph": "pipes._engine.graph",
    "pipes._node": "pipes._engine.node",
    "pipes._sources": "pipes._stages.sources",
    "pipes._sources:Lines": "pipes._stages.lines:Lines",
    "pipes._sources:lines": "pipes._stages.lines:lines",
    "pipes._stage": "pipes._stages.base",
    "pipes._transforms": "pipes._stages.transforms",
    "workers._executors": "workers._engines.executors",
    "workers._executors:_Sender": "workers._engines.executors:_BackendExecutor",
    "workers._failure": "workers.rebuild",
    "workers._parcel": "workers.rebuild",
    "workers._parcel:Parcel": "workers.rebuild:Message",
    "workers._task": "workers._engines.task",
    "workers._task:ArrivedTask": "workers.rebuild:UnpickledTask",
}


def publish(module: str, definitions: Iterable[Any]) -> None:
    """Have pickles and tracebacks name these, and their methods, as members of `module`."""
    for definition in definitions:
        definition.__module__ = module
        for base in definition.__mro__ if isinstance(definition, type) else ():
            for name, method in vars(base).items():
                path = method.__module__ if type(method) is FunctionType else ""
                is_private = path.startswith("anypickle") and "._" in path
                if is_private and getattr(definition, name) is method:
                    method.__module__ = module
                    method.__qualname__ = f"{definition.__qualname__}.{name}"


def present_name(module: str, name: str) -> tuple[str, str]:
    """How a pickle would name today what one of 627dd07 named so."""
    if module.startswith("anypickle.") and "._" in module:
        with contextlib.suppress(ImportError, AttributeError):
            found: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
            return found.__module__, found.__qualname__
    return module, name


class _OldModules:
    """An importer, of last resort, for the modules in `_OLD_PATHS`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_old = name.startswith("anypickle.") and name.partition(".")[2] in _OLD_PATHS
        return ModuleSpec(name, self) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_moved, module.__name__.partition(".")[2])


def _moved(old: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    module, _, new_name = _OLD_PATHS.get(f"{old}:{name}", _OLD_PATHS[old]).partition(":")
    return getattr(importlib.import_module(f"anypickle.{module}"), new_name or name)


sys.meta_path.append(_OldModules())
