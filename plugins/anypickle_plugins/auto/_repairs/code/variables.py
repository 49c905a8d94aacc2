"""The globals of a function that travels by value: the receiver's own module, or copies."""

import builtins
import enum
import functools
import importlib
import re
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState
from ..._introspection import (
    ATOMS,
    DEFINITIONS,
    MAIN_NAMES,
    attribute_at,
    cell_values,
    is_standard,
    module_of,
)
from ..._search.bytecode import changed_globals
from ..._search.exports import modules_with
from ..data.markers import library_place, reference_to
from ..data.resources import belongs_to_process
from .modules import namespace_for, own_or_new_namespace

_IMMUTABLE = (*ATOMS, tuple, frozenset, BuiltinFunctionType, re.Pattern, enum.Enum, *DEFINITIONS)
# What `import` and `class` statements look up, though no instruction names it.
_IMPLICIT_BUILTINS = ("__import__", "__build_class__")
_BUILTINS = vars(builtins)
_PSEUDO_FIELD = re.compile(r"(?:(\w+)\.)?(ClassVar|InitVar|KW_ONLY)\b")
_STOCK = {"exit", "help", "input", "open", "print", "quit"} | {
    name
    for name, value in _BUILTINS.items()
    if getattr(value, "__module__", None) == "builtins" or name in ("Ellipsis", "NotImplemented")
}


def globals_for(
    dump: DumpState, function: Any, is_annotated: bool
) -> tuple[Any, dict[str, Any], list[Any]]:
    """What stands for its globals, the variables to put there, and further steps of loading."""
    module = module_of(function.__globals__)
    is_marked = module is not None and dump.is_marked(module)
    is_imported = not (module is None or is_marked or module.__name__ in MAIN_NAMES)
    if is_imported and is_standard(module.__name__):  # type: ignore[union-attr]
        return _receivers(module), {}, []
    if not (
        is_annotated
        or toolkit.names_in(function.__code__, "GLOBAL", "NAME", "ATTR", "METHOD", "CONST")
    ):
        return namespace_for(dump, function.__globals__, is_marked), {}, []  # it names nothing
    variables, steps = toolkit.globals_used(function), []
    if is_imported and variables and _is_tied(dump, function):
        return _receivers(module), {}, []
    if is_imported and variables and (wrapped := _reports_to_its_module(function, variables)):
        own = [name for each in wrapped for name in (each.__name__, each.__qualname__, each)]
        namespace = own_or_new_namespace(dump, function.__globals__)
        return namespace, {}, [Call(rebuild.fill_missing, namespace, variables, own)]
    namespace = namespace_for(dump, function.__globals__, is_marked)
    for name, value in variables.items():
        if not issubclass(type(value), _IMMUTABLE) and type(value) not in (list, dict, set):
            variables[name] = _imported_or_copied(dump, value)
        elif type(value) is str and name.isupper():  # it may be a library's marker
            dump.libraries.update(modules_with(name, value))
    guessed = toolkit.globals_guessed(function) | _added_builtins(function) if dump.is_real else {}
    if guessed := {name: value for name, value in guessed.items() if name not in variables}:
        steps.append(Call(rebuild.fill_guessed, namespace, guesses_for(dump, guessed)))
    if lent := _pseudo_field_names(function.__code__) & function.__globals__.keys():
        own = function.__globals__
        steps.append(
            Call(rebuild.lend_to_module, own.get("__name__"), {n: own[n] for n in sorted(lent)})
        )
    if function.__builtins__ is not _BUILTINS:
        steps.append(_own_builtins(function, namespace))
    return namespace, variables, steps


def guesses_for(dump: DumpState, guessed: dict[str, Any]) -> Call:
    """Loads as those of the variables that could be sent and that the receiver can import."""
    sent = {}
    dump.owned.update(map(id, guessed.values()))
    for name, value in guessed.items():
        if (optional := as_optional_import(dump, value)) is not None:
            sent[name] = optional
        elif dump.can_write(value):
            sent[name] = value
    return Call(rebuild.found_only, sent)


def as_optional_import(dump: DumpState, value: Any) -> Call | None:
    kind = type(value)
    if issubclass(kind, ModuleType) and module_of(vars(value)) and not dump.is_marked(value):
        return Call(rebuild.optional_import, value.__name__, "")
    if issubclass(kind, type | FunctionType) and dump.goes_by_name(value):
        return Call(rebuild.optional_import, value.__module__, value.__qualname__)
    return None


@functools.lru_cache(maxsize=4096)
def _pseudo_field_names(code: CodeType) -> frozenset[str]:
    """The variables by which the dataclasses that it defines say, as text, what is no field."""
    matches = map(_PSEUDO_FIELD.match, toolkit.names_in(code, "LOAD_CONST"))
    defines_classes = any(step[0] == "LOAD_BUILD_CLASS" for step in toolkit.instructions(code))
    return frozenset(match[1] or match[2] for match in matches if match and defines_classes)


def _receivers(module: Any) -> Call:
    return Call(vars, Call(importlib.import_module, module.__name__))


def _is_tied(dump: DumpState, function: FunctionType) -> bool:
    """Whether it, or a function that was made along with it, uses a lock or the like there."""
    key = "tied", id(function.__code__)
    if key not in dump.notes:
        path = function.__code__.co_qualname.partition(".<locals>")[0]
        maker = attribute_at(function.__globals__["__name__"], path)
        family = [function, *([maker] if type(maker) is FunctionType else [])]
        used = [toolkit.globals_used(member).values() for member in family]
        data = [[v for v in each if not issubclass(type(v), DEFINITIONS)] for each in used]
        dump.notes[key] = (
            function,
            bool(data[0])
            and any(
                belongs_to_process(dump, v) for each in data for v in each if type(v) not in ATOMS
            ),
        )
    return bool(dump.notes[key][1])


def _reports_to_its_module(function: FunctionType, variables: dict[str, Any]) -> list[Any]:
    """What a decorator's wrapper wraps, if it only keeps a count or a log in its own module.

    In a copy of that, the library would never see it. What it merely reads is the sender's setting.
    """
    changed = changed_globals(function.__code__) & variables.keys()
    read = (value for name, value in variables.items() if name not in changed)
    if all(issubclass(type(variables[name]), DEFINITIONS) for name in changed):
        return []
    if not all(issubclass(type(value), _IMMUTABLE) for value in read):
        return []
    held = (each for each in cell_values(function).values() if "__get__" in vars(type(each)))
    return [
        each
        for each in held
        if hasattr(each, "__qualname__") and each.__module__ != function.__globals__["__name__"]
    ]


def _imported_or_copied(dump: DumpState, value: Any) -> Any:
    """After `from library import engine`, what cannot be copied is still the library's."""
    if belongs_to_process(dump, value) and (place := library_place(dump, value)):
        function, arguments = reference_to(place)
        return Call(function, *arguments)
    return value


def _added_builtins(function: Any) -> dict[str, Any]:
    """What this process has put among the builtins, as IPython does `display`."""
    names = toolkit.names_in(function.__code__, "GLOBAL", "LOAD_NAME")
    added = (name for name in names if name not in _STOCK and name in _BUILTINS)
    is_usual = function.__builtins__ is _BUILTINS
    return {n: _BUILTINS[n] for n in added if is_usual and n not in function.__globals__}


def _own_builtins(function: Any, namespace: Any) -> Call:
    own = function.__builtins__
    names = [*toolkit.names_in(function.__code__, "GLOBAL", "LOAD_NAME"), *_IMPLICIT_BUILTINS]
    used = {name: own[name] for name in names if name in own and name not in function.__globals__}
    return Call(rebuild.fill_builtins, namespace, used)
