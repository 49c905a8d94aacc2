"""Modules, and the namespaces that functions by value share with them."""

import importlib
from types import ModuleType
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
