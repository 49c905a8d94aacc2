"""Which functions and globals a piece of code may use."""

import dis
import functools
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from .._naming import is_from_main
from .._parts import live_parts, own_dict

_WRAPPERS = (MethodType, classmethod, staticmethod, property, functools.partial)


def functions_under(roots: Iterable[Any], variables: dict[str, Any] | None) -> list[FunctionType]:
    """The functions that `roots` may call. With `variables`, those that have them as globals."""
    functions, seen, pending = [], set(), list(roots)
    while pending:
        obj = pending.pop()
        kind = type(obj)
        if id(obj) in seen:
            continue
        seen.add(id(obj))
        if kind is FunctionType and (variables is None or obj.__globals__ is variables):
            functions.append(obj)
            pending += () if variables is None else (part for _, part in live_parts(obj))
        elif issubclass(kind, _WRAPPERS) or (issubclass(kind, type) and is_from_main(obj)):
            pending += (part for _, part in live_parts(obj))
        elif not issubclass(kind, type):
            pending += kind, own_dict(obj).get("__wrapped__")
    return functions


def names_in(functions: Iterable[FunctionType], operation: str) -> set[str]:
    """The arguments of the instructions that have `operation` in their name."""
    steps = (step for function in functions for step in _instructions(function.__code__))
    return {
        step.argval for step in steps if step.opcode in dis.hasname and operation in step.opname
    }


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)
