"""What a function's bytecode mentions, and copies of a function."""

import functools
import sys
from types import CodeType, FunctionType
from typing import Any

from .forks import delaying_forks

_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> tuple[tuple[str, Any], ...]:
    """The name and argument of each instruction, and then those of the code nested in it."""
    with delaying_forks():
        import dis

    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    for constant in code.co_consts:
        if type(constant) is CodeType:
            steps += instructions(constant)
    return tuple(step for step in steps if step[0] != "EXTENDED_ARG")


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType, *operations: str) -> tuple[str, ...]:
    """The text arguments of the instructions that have one of `operations` in their own name."""
    names = (
        argument
        for operation, argument in instructions(code)
        if type(argument) is str and any(word in operation for word in operations)
    )
    return tuple(dict.fromkeys(names))


@functools.lru_cache(maxsize=1024)
def attribute_chains(code: CodeType) -> frozenset[tuple[str, ...]]:
    """Each use of a variable, with the attributes that follow it: `a.b.c` is `("a", "b", "c")`."""
    chains: list[list[str]] = [[]]
    for operation, argument in instructions(code):
        if operation in ("LOAD_ATTR", "LOAD_METHOD"):
            chains[-1].append(argument)
        elif "LOAD_" in operation and operation not in ("LOAD_CONST", "LOAD_SMALL_INT"):
            # From Python 3.13 one instruction can load two variables.
            chains += ([name] for name in (argument if type(argument) is tuple else [argument]))
        else:
            chains.append([""])
    return frozenset(tuple(chain) for chain in chains if chain and type(chain[0]) is str)


def globals_used(function: FunctionType) -> dict[str, Any]:
    """The module-level variables that a function, or one nested in it, mentions."""
    namespace = function.__globals__
    # The body of a nested class reads globals with LOAD_NAME.
    names = names_in(function.__code__, "GLOBAL", "LOAD_NAME")
    return {name: namespace[name] for name in names if name in namespace}


def copy_function(function: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    """The same function, cells included, with `namespace` as its globals."""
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
    """A function's or class's own annotations, whether or not they can all be evaluated."""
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
