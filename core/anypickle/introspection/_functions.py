"""The variables that a function reaches, and copies of a function."""

import contextlib
import functools
import importlib.util
import sys
import types
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple, cast

from .._forks import delaying_forks
from ._bytecode import Import, mentions
from ._origin import namespace_of

#: The value of a variable that is not bound. Assigning it deletes the variable.
UNBOUND: Any = object()

#: From Python 3.15, the type of a variable that a `lazy import` has bound and nothing has used.
LAZY_IMPORT: Any = getattr(types, "LazyImportType", None)

_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)
_OF_A_SHELL = {"In", "Out", "display", "exit", "get_ipython", "help", "input", "open", "quit"}
_OF_THE_IMPORT_SYSTEM = {
    *("annotate", "annotations", "builtin", "builtins", "cached", "conditional_annotations"),
    *("file", "loader", "name", "package", "path", "session", "spec", "vsc_ipynb_file"),
    "warningregistry",
}


class Variable(NamedTuple):
    """A place outside a function's own frame, from which the function can get a value."""

    kind: Literal["closure", "default", "global", "attribute", "module attribute"]
    #: For a module's attribute, the whole chain, such as "config.rate".
    name: str
    value: Any
    #: Gives the variable another value.
    assign: Callable[[Any], None]


def variables_of(function: FunctionType, *, unbound: bool = False) -> list[Variable]:
    """Return the variables that a function holds, or that its code mentions.

    A module's attribute counts if the code names it, through a variable or an `import` in its body.
    No module is imported, but for a `lazy import`. With `unbound`, the variables that have no value
    yet are listed too.
    """
    code, namespace, partial = function.__code__, function.__globals__, functools.partial
    contents, found = cell_values(function), []
    for at, name in enumerate(code.co_freevars):
        cell = cast(Any, function.__closure__)[at]
        found.append(Variable("closure", name, contents.get(at, UNBOUND), partial(_fill, cell)))
    for name, value in _defaults_of(function).items():
        found.append(Variable("default", name, value, partial(_set_default, function, name)))
    found += (_entry("global", name, namespace, name) for name in mentions(code).globals)
    roots = {each.name: (each.name, each.value) for each in found}
    found += (_entry("attribute", name, vars(function), name) for name in list(vars(function)))
    of_modules = {each.name: each for each in _module_attributes(function, roots)}
    return [each for each in (*found, *of_modules.values()) if unbound or each.value is not UNBOUND]


def _module_attributes(function: FunctionType, roots: dict[str, Any]) -> Iterator[Variable]:
    mentioned = mentions(function.__code__)
    chains = (chain for chain in mentioned.chains if chain[0] in roots)
    paths: list[Any] = [(*roots[chain[0]], chain[1:]) for chain in chains]
    for each in mentioned.imports:
        name = imported_name(function, each)
        name = name if each.is_from else name.partition(".")[0]
        for chain in (), *mentioned.chains_from(each.variable or ""):
            paths.append((name, sys.modules.get(name), (*each.path, *chain)))
    for name, value, steps in paths:
        for attribute in steps:
            if not issubclass(type(value), ModuleType):
                break
            name = f"{name}.{attribute}"
            yield (variable := _entry("module attribute", name, namespace_of(value), attribute))
            value = variable.value


def imported_name(function: FunctionType, statement: Import) -> str:
    """Return the absolute name of the module in one of a function's `import` statements."""
    relative = "." * statement.level + statement.module
    with contextlib.suppress(ImportError):  # it is in no package
        return importlib.util.resolve_name(relative, function.__globals__.get("__package__"))
    return relative


def _entry(kind: Any, name: str, namespace: dict[str, Any], key: str) -> Variable:
    value = resolved(namespace.get(key, UNBOUND))
    return Variable(kind, name, value, functools.partial(put, namespace, key))


def put(namespace: dict[str, Any], name: str, value: Any) -> None:
    if value is UNBOUND:
        namespace.pop(name, None)
    else:
        namespace[name] = value


def _fill(cell: CellType, value: Any) -> None:
    cell.cell_contents = value
    if value is UNBOUND:
        del cell.cell_contents


def _defaults_of(function: FunctionType) -> dict[str, Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    pairs = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False)
    return dict(reversed([*pairs])) | (function.__kwdefaults__ or {})


def _set_default(function: Any, name: str, value: Any) -> None:
    if name in (function.__kwdefaults__ or ()):
        function.__kwdefaults__[name] = value
    else:
        defaults = list((_defaults_of(function) | {name: value}).values())
        function.__defaults__ = tuple(defaults[: len(function.__defaults__)])


def globals_used(function: FunctionType) -> dict[str, Any]:
    """Return the variables of kind "global" by name, in a tenth of the time of `variables_of`."""
    namespace = function.__globals__
    used = {n: namespace[n] for n in mentions(function.__code__).globals if n in namespace}
    return {n: resolved(value) for n, value in used.items()} if LAZY_IMPORT else used


def resolved(value: Any) -> Any:
    """Return what a `lazy import` stands for, or else `value`, also if the import fails."""
    if type(value) is LAZY_IMPORT:
        with contextlib.suppress(ImportError):  # the code may never get to its use
            return value.resolve()
    return value


def cell_values(function: FunctionType) -> dict[int, Any]:
    """Return the contents of a function's bound cells, by their positions in its closure."""
    contents = {}
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            contents[index] = cell.cell_contents
        except ValueError:
            continue
    return contents


def module_variables(namespace: dict[str, Any]) -> dict[str, Any]:
    """Return a module's variables in order, without its ties to its file and a shell's history."""
    is_shell = "_ih" in namespace
    return {
        name: namespace[name]
        for name in sorted(filter(lambda name: type(name) is str, list(namespace)))
        if not is_import_systems_name(name)
        if not (is_shell and is_shells_name(name))
    }


def is_import_systems_name(name: str) -> bool:
    return name[:2] == name[-2:] == "__" and name[2:-2] in _OF_THE_IMPORT_SYSTEM


def is_shells_name(name: str) -> bool:
    """Return whether IPython keeps its history, or one of its own functions, under this name."""
    return is_history_name(name) or name in _OF_A_SHELL


def is_history_name(name: str) -> bool:
    is_numbered = name.startswith("_") and (name.lstrip("_i") or "0").isdigit()
    return is_numbered or name in ("_ih", "_oh", "_dh", "_exit_code")


def copy_function(function: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    """Return a function with the same code, cells and attributes, and `namespace` as globals."""
    copy = FunctionType(function.__code__, namespace, None, None, function.__closure__)
    copy_attributes(function, copy)
    return copy


def copy_attributes(source: FunctionType, target: FunctionType) -> None:
    # From Python 3.14, reading annotations evaluates them.
    is_lazy = getattr(source, "__annotate__", None) is not None
    for name in *_ATTRIBUTES, "__annotate__" if is_lazy else "__annotations__":
        setattr(target, name, getattr(source, name))
    if parameters := getattr(source, "__type_params__", None):
        setattr(target, "__type_params__", parameters)  # noqa: B010


def annotations_of(definition: Any) -> Any:
    """Return a function's or class's own annotations, even if some cannot be evaluated."""
    if sys.version_info < (3, 14):
        own = vars(definition) if isinstance(definition, type) else None
        return definition.__annotations__ if own is None else own.get("__annotations__")
    with delaying_forks():
        import annotationlib

    try:
        return annotationlib.get_annotations(definition)
    except Exception:
        # They are evaluated on demand, and may name what only a type checker imports.
        return annotationlib.get_annotations(definition, format=annotationlib.Format.FORWARDREF)
