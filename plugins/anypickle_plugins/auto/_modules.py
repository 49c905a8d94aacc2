"""Modules, and what functions by value need of them: shared globals and imported submodules."""

import dis
import functools
import importlib
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from . import rebuild
from ._job import Job, Reducer, module_of

# What a relative import or a look at __file__ needs, though no instruction may name it.
_IDENTITY = ("__name__", "__package__", "__path__", "__file__")


def reducer_for(job: Job, kind: type) -> Reducer | None:
    return _reduce_module if issubclass(kind, ModuleType) else None


def _reduce_module(job: Job, module: ModuleType) -> Any:
    if module_of(vars(module)) is module and not toolkit.is_marked(module):
        job.packages.append(module)
        if reached := _reached([module], job.codes):
            return importlib.import_module, (module.__name__,), reached, None, None, rebuild.first
        return importlib.import_module, (module.__name__,)
    blank = _blank_module(job, module)
    # Its functions are about to be written, and must get the new module as their globals.
    job.notes.setdefault((dict, id(vars(module))), (Call(vars, blank), vars(module)))
    return rebuild.first, (blank,), toolkit.module_contents(module), None, None, rebuild.fill_dict


def _blank_module(job: Job, module: ModuleType) -> Any:
    blank = Call(
        rebuild.module, module.__name__, type(module) if type(module) is not ModuleType else None
    )
    return job.notes.setdefault((ModuleType, id(module)), (blank, module))[0]


def namespace_for(job: Job, namespace: dict[str, Any]) -> Any:
    """What stands for these globals: one object, however many functions have them."""
    key = dict, id(namespace)
    if key not in job.notes:
        stand_in: Any = {name: namespace[name] for name in _IDENTITY if name in namespace}
        if "__path__" in stand_in:
            stand_in["__path__"] = list(stand_in["__path__"])
        module = module_of(namespace)
        if module is not None and toolkit.is_marked(module):
            stand_in = Call(rebuild.namespace, _blank_module(job, module), stand_in)
        job.notes[key] = stand_in, namespace
    return job.notes[key][0]


def submodules_for(job: Job, code: CodeType) -> list[ModuleType]:
    """Importing `a` does not import `a.b`, which the code may reach as an attribute of `a`.

    It can get `a` from anywhere, so each code is matched with each module, whichever comes later.
    """
    if code in job.codes:
        return []
    job.codes.add(code)
    imported = (sys.modules[name] for name in _imports(code) if sys.modules.get(name))
    return _reached([*job.packages, *imported], [code])


def _reached(modules: list[ModuleType], codes: Iterable[CodeType]) -> list[ModuleType]:
    found: list[ModuleType] = []
    names = {name for code in codes for name in _names(code)} if modules else set()
    for package in modules:  # which grows
        for name in sorted(names & vars(package).keys()):
            child = vars(package)[name]
            is_module = issubclass(type(child), ModuleType) and module_of(vars(child))
            if is_module and child.__name__ == f"{package.__name__}.{name}":
                modules.append(child)
                found.append(child)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _nested(constant)


@functools.lru_cache(maxsize=1024)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(name for inner in _nested(code) for name in inner.co_names)


@functools.lru_cache(maxsize=1024)
def _imports(code: CodeType) -> list[str]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return [step.argval.partition(".")[0] for step in steps if step.opname == "IMPORT_NAME"]
