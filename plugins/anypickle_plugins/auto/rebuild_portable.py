"""What `auto` writes by name when code travels as source, for any supported Python to load.

Stored payloads call these for ever: this module's path, its public names and their arguments
never change.
"""

import builtins
import contextlib
import copy
import dataclasses
import functools
import sys
import typing
from types import CellType, CodeType, FunctionType
from typing import Any

import anypickle
from anypickle import toolkit
from anypickle.toolkit import delaying_forks

from . import _type_hints, rebuild
from ._private_apis import DISPATCHER_ATTRIBUTES
from ._source import bookkeeping, compiling, initializers, templates
from ._tracking import classes
from ._tracking.lock import lock
from ._tracking.source_lines import register_lines

_PYTHON = "Python {}.{}".format(*sys.version_info)

_compile = functools.lru_cache(maxsize=1024)(compiling.compile_source)


def code(lines: list[str] | None, *facts: Any) -> CodeType:
    """`lines` are for tracebacks, and `facts` are the fields of a `Source`."""
    source = compiling.Source(*facts)
    try:
        compiled = _compile(source)
    except SyntaxError as error:
        raise anypickle.IncompatiblePayloadError(
            f"the function {source.qualname} ({source.filename}:{source.line}) has syntax that "
            f"{_PYTHON} lacks: {error.msg}. Load it with the Python that "
            "wrote it, or write it without that syntax."
        ) from error
    compiled = register_lines(compiled, lines) if lines else compiled
    for each in compiling.nested_in(compiled):  # so that it can be passed on
        if compiling.origin_of(each) is None:
            compiling.note_origin(each, source)
    return compiled


def function(code: CodeType, namespace: dict[str, Any], cells: dict[str, CellType]) -> FunctionType:
    """By name, since Pythons differ in which variables are free."""
    closure = (cells.get(name) or CellType() for name in code.co_freevars)
    return rebuild.function(code, namespace, *closure)


def fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    steps, variables, contents, attributes = state
    names = enumerate(function.__code__.co_freevars)
    by_position = {index: contents[name] for index, name in names if name in contents}
    rebuild.fill_function(function, (steps, variables, by_position, attributes))


def check_globals(namespace: dict[str, Any], names: list[str], qualname: str) -> None:
    """For a closure of the sender's standard library, which gets the receiver's module."""
    if missing := [name for name in names if name not in namespace and name not in vars(builtins)]:
        raise anypickle.IncompatiblePayloadError(
            f"the function {qualname} was made by the module {namespace['__name__']} of another "
            f"Python, and needs {', '.join(missing)}, which {_PYTHON} "
            "does not have there. Load it with the Python that wrote it."
        )


# What is generated again


def template(*recipe: Any) -> type:
    return templates.make_template(*recipe)


def generated_method(template: type, name: str) -> Any:
    return templates.method_of(template, name)


def fill_generated(method: FunctionType, state: tuple[Any, ...]) -> None:
    variables, contents, attributes = state
    templates.with_own_cells(method, contents)
    rebuild.fill_function(method, ([], variables, {}, attributes))


def annotator(annotations: dict[str, Any]) -> Any:
    return _type_hints.annotator(annotations)


def dispatcher() -> Any:
    """A `singledispatch` function that is yet to be given its implementations."""
    blank = functools.singledispatch(rebuild.first)
    for name in vars(blank).keys() - set(DISPATCHER_ATTRIBUTES):
        delattr(blank, name)
    return blank


def fill_dispatcher(part: Any, state: tuple[Any, dict[type, Any], dict[str, Any]]) -> None:
    """`part` is the dispatcher, or its `register` or `dispatch`."""
    whole, registry, attributes = state
    for kind, implementation in registry.items():
        whole.register(kind, implementation)
    rebuild.fill_function(part, ([], {}, {}, attributes))


def complete_class(cls: type, state: tuple[Any, ...]) -> None:
    with delaying_forks(), lock:
        rebuild.complete_class(cls, state)
        if classes.was_received(cls):
            bookkeeping.add_local_entries(cls)


def descriptor(cls: type, base: Any, arguments: tuple[Any, ...]) -> Any:
    """One of `functools` with this Python's internals, which is yet to be given its function."""
    given = arguments if base is functools.partialmethod else ()
    return rebuild.descriptor(cls, base, (rebuild.first, *given))


def dataclass_field() -> Any:
    return dataclasses.field()


def dataclass_parameters() -> Any:
    return copy.copy(vars(bookkeeping.BlankRecord)["__dataclass_params__"])


def fill_known_slots(obj: Any, slots: dict[str, Any]) -> None:
    rebuild.set_fields(obj, {name: value for name, value in slots.items() if hasattr(obj, name)})


def fill_standard(obj: Any, state: tuple[dict[str, Any], Any]) -> None:
    """For an instance of a standard class: its attributes, and those that the sender's assigns."""
    toolkit.set_state(obj, state[0])
    initializers.add_new_attributes(obj, state[1])


def type_variable(
    kind: str, name: str, constraints: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """An option that this Python lacks becomes an attribute, as under typing_extensions."""
    cls = getattr(typing, kind)
    probe = cls(name)
    known = {key: value for key, value in options.items() if hasattr(probe, f"__{key}__")}
    variable = cls(name, *constraints, **known)
    for key in options.keys() - known.keys():
        with contextlib.suppress(AttributeError):
            setattr(variable, f"__{key}__", options[key])
    return variable


def fill_variable(variable: Any, attributes: dict[str, Any]) -> None:
    """What one Python has in `__dict__`, another takes only as an argument, and has had so."""
    for name, value in attributes.items():
        with contextlib.suppress(AttributeError):
            rebuild.fill_received(variable, {name: value})


def forward_reference(text: str, module: str | None, is_class: bool) -> Any:
    return typing.ForwardRef(text, module=module, is_class=is_class)


def since_python(version: tuple[int, int], alias_name: str, make: Any) -> Any:
    if sys.version_info < version:
        raise anypickle.IncompatiblePayloadError(
            f"the alias {alias_name} is made by a `type` statement, which {_PYTHON} lacks. Load it "
            "with the Python that wrote it, or assign the alias with `=`."
        )
    return make
