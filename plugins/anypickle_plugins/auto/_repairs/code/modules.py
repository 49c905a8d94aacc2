"""Modules, and what functions by value need of them: shared globals and imported submodules."""

import importlib
import sys
from collections.abc import Iterable
from types import CodeType, ModuleType
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import module_of

# What a relative import or a look at __file__ needs, though no instruction may name it.
_IDENTITY = ("__name__", "__package__", "__path__", "__file__")


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    return _reduce_module if issubclass(kind, ModuleType) else None


def _reduce_module(dump: DumpState, module: ModuleType) -> Any:
    if module_of(vars(module)) is module and not toolkit.is_marked(module):
        dump.packages.append(module)
        if reached := _reached([module], dump.codes):
            return importlib.import_module, (module.__name__,), reached, None, None, rebuild.first
        return importlib.import_module, (module.__name__,)
    blank = _blank_module(dump, module)
    # Its functions are about to be written, and must get the new module as their globals.
    dump.notes.setdefault((dict, id(vars(module))), (Call(vars, blank), vars(module)))
    return rebuild.first, (blank,), toolkit.module_contents(module), None, None, rebuild.fill_dict


def _blank_module(dump: DumpState, module: ModuleType) -> Any:
    blank = Call(
        rebuild.module, module.__name__, type(module) if type(module) is not ModuleType else None
    )
    return dump.notes.setdefault((ModuleType, id(module)), (blank, module))[0]


def namespace_for(dump: DumpState, namespace: dict[str, Any]) -> Any:
    """What stands for these globals: one object, however many functions have them."""
    key = dict, id(namespace)
    if key not in dump.notes:
        stand_in: Any = {name: namespace[name] for name in _IDENTITY if name in namespace}
        if "__path__" in stand_in:
            stand_in["__path__"] = list(stand_in["__path__"])
        module = module_of(namespace)
        if module is not None and toolkit.is_marked(module):
            stand_in = Call(rebuild.namespace, _blank_module(dump, module), stand_in)
        dump.notes[key] = stand_in, namespace
    return dump.notes[key][0]


def submodules_for(dump: DumpState, code: CodeType) -> list[ModuleType]:
    """Importing `a` does not import `a.b`, which the code may reach as an attribute of `a`.

    It can get `a` from anywhere, so each code is matched with each module, whichever comes later.
    """
    if code in dump.codes:
        return []
    dump.codes.add(code)
    packages = (name.partition(".")[0] for name in toolkit.names_in(code, "IMPORT_NAME"))
    imported = filter(None, map(sys.modules.get, packages))
    return _reached([*dump.packages, *imported], [code])


def _reached(modules: list[ModuleType], codes: Iterable[CodeType]) -> list[ModuleType]:
    found: list[ModuleType] = []
    names = {name for code in codes for name in toolkit.names_in(code)} if modules else set()
    for package in modules:  # which grows
        for name in sorted(names & vars(package).keys()):
            child = vars(package)[name]
            is_module = issubclass(type(child), ModuleType) and module_of(vars(child))
            if is_module and child.__name__ == f"{package.__name__}.{name}":
                modules.append(child)
                found.append(child)
    return found
