"""Functions by value, with their cells and globals still shared."""

import functools
import importlib
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState, cloudpickle
from ..._introspection import is_standard, mangled, module_of
from ..._private_apis import DISPATCH_CACHE
from .modules import namespace_for, submodules_for

_REBUILD = vars(rebuild)


def reduce_function(dump: DumpState, function: FunctionType) -> Any:
    if function.__globals__ is _REBUILD:
        return NotImplemented
    if "<" not in function.__qualname__ and not dump.sends_code_of(function):
        if toolkit.is_importable(function):
            return NotImplemented
        if private := _private_method(function):
            return private
    elif dump.goes_by_name(function):  # a lambda can be stored under its own name
        return NotImplemented
    return _by_value(dump, function)


def _private_method(function: FunctionType) -> Any:
    """Its qualified name has `__name`, where its class has `_Class__name`."""
    *path, name = function.__qualname__.split(".")
    owner: Any = sys.modules.get(function.__module__)
    for part in path:
        owner = getattr(owner, part, None)
    if isinstance(owner, type) and getattr(owner, mangled(owner, name), None) is function:
        return getattr, (owner, mangled(owner, name))
    return None


def _by_value(dump: DumpState, function: FunctionType) -> Any:
    code, cells = function.__code__, function.__closure__ or ()
    contents = {}
    for index, cell in enumerate(cells):
        try:
            contents[index] = cell.cell_contents
        except ValueError:
            continue  # never bound
    if function.__globals__ is vars(functools) and DISPATCH_CACHE in code.co_freevars:
        dump.send_empty(contents[code.co_freevars.index(DISPATCH_CACHE)])  # singledispatch's
    module = module_of(function.__globals__)
    if module is not None and is_standard(module.__name__) and not toolkit.is_marked(module):
        # The receiver has this very module, whose locks and caches should stay its own.
        namespace, variables = Call(vars, Call(importlib.import_module, module.__name__)), {}
    else:
        namespace = namespace_for(dump, function.__globals__)
        variables = toolkit.globals_used(function)
    # All but the code waits for the state, so that the function can be part of a cycle.
    state = submodules_for(dump, code), variables, contents, _attributes(function)
    arguments = code, namespace, *(_blank(dump, cell) for cell in cells)
    return rebuild.function, arguments, state, None, None, rebuild.fill_function


def _attributes(function: FunctionType) -> dict[str, Any]:
    """Those that differ from what its code and globals give a new function."""
    code = function.__code__
    attributes: dict[str, Any] = {"__doc__": function.__doc__}
    if function.__name__ != code.co_name:
        attributes["__name__"] = function.__name__
    if function.__qualname__ != code.co_qualname:
        attributes["__qualname__"] = function.__qualname__
    if function.__module__ != function.__globals__.get("__name__"):
        attributes["__module__"] = function.__module__
    for name in "__defaults__", "__kwdefaults__", "__dict__", "__type_params__":
        if value := getattr(function, name, None):
            attributes[name] = value
    if annotations := annotations_of(function):
        attributes["__annotations__"] = annotations
    return attributes


def annotations_of(definition: Any) -> Any:
    if sys.version_info < (3, 14):
        return definition.__annotations__
    import annotationlib

    try:
        return annotationlib.get_annotations(definition)
    except Exception:
        # They are evaluated on demand, and may name what only a type checker imports.
        return annotationlib.get_annotations(definition, format=annotationlib.Format.FORWARDREF)


def _blank(dump: DumpState, cell: CellType) -> Call:
    """One empty cell at the receiver for each cell here."""
    key = CellType, id(cell)
    if key not in dump.notes:
        dump.notes[key] = Call(rebuild.cell), cell
    blank: Call = dump.notes[key][0]
    return blank


def reduce_cell(dump: DumpState, cell: CellType) -> Any:
    try:
        state = None, {"cell_contents": cell.cell_contents}
    except ValueError:
        return rebuild.first, (_blank(dump, cell),)
    return rebuild.first, (_blank(dump, cell),), state


def reduce_code(dump: DumpState, code: CodeType) -> Any:
    # cloudpickle leaves out the file name, which tracebacks need.
    return rebuild.code, (code.co_filename, *cloudpickle().REDUCERS[CodeType](code)[1])
