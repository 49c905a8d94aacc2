"""The names that code mentions. Bytecode is never read for what the code does with them."""

import functools
from types import CodeType
from typing import Any, NamedTuple

from .._forks import delaying_forks

_Step = tuple[str, Any]

# The body of a nested class looks up globals with LOAD_NAME.
_OF_GLOBALS = ("GLOBAL", "GLOBALS", "LOAD_NAME")
_OF_ATTRIBUTES = ("_ATTR", "LOAD_METHOD")
_OF_VARIABLES = ("GLOBAL", "NAME", "FAST", "DEREF")


class Import(NamedTuple):
    """One name that an `import` statement inside a function binds."""

    module: str
    level: int
    #: The attributes to take from the module, or without `from`, from its top package.
    path: tuple[str, ...]
    is_from: bool
    #: The local variable that it binds. None for a global, which other functions may use too.
    variable: str | None


class Mentions(NamedTuple):
    """All that a code object, or one nested in it, mentions. Names are in their first order."""

    #: Also the builtins, which cannot be told from globals.
    globals: tuple[str, ...]
    attributes: frozenset[str]
    #: Each variable with the attributes that follow it: `a.b.c` is `("a", "b", "c")`.
    chains: tuple[tuple[str, ...], ...]
    imports: tuple[Import, ...]
    constants: tuple[Any, ...]

    def chains_from(self, variable: str) -> list[tuple[str, ...]]:
        """Return the attributes that follow each mention of a variable."""
        return [chain[1:] for chain in self.chains if chain[0] == variable]


@functools.lru_cache(maxsize=32_768)
def mentions(code: CodeType) -> Mentions:
    """Return the globals, attributes, imports and constants that a code object mentions."""
    steps = _steps_of(code)
    chains: list[list[Any]] = [[""]]
    for operation, argument in steps:
        if operation.endswith(_OF_ATTRIBUTES):
            chains[-1].append(argument)
        elif operation != "COPY":  # which is in the midst of `a.b += 1`
            is_variable = "LOAD_" in operation and any(each in operation for each in _OF_VARIABLES)
            chains += ([name] for name in _names(argument if is_variable else ""))
    return Mentions(
        tuple(dict.fromkeys(name for step, name in steps if step.endswith(_OF_GLOBALS))),
        frozenset(name for step, name in steps if step.endswith((*_OF_ATTRIBUTES, "IMPORT_FROM"))),
        tuple(sorted({tuple(chain) for chain in chains if chain[0]})),
        tuple(_imports_in(steps)),
        tuple(value for step, value in steps if step.endswith("_CONST")),
    )


def _names(argument: Any) -> tuple[str, ...]:
    """Return an instruction's variables. From Python 3.13 one instruction can have two."""
    return argument if type(argument) is tuple else (argument,)


def _steps_of(code: CodeType) -> list[_Step]:
    with delaying_forks():
        import dis

    steps = [(step.opname, step.argval) for step in dis.get_instructions(code)]
    for constant in code.co_consts:
        if type(constant) is CodeType:
            steps += _steps_of(constant)
    return [step for step in steps if step[0] != "EXTENDED_ARG"]


def _imports_in(steps: list[_Step]) -> list[Import]:
    found = []
    for at in (at for at, step in enumerate(steps) if step[0] == "IMPORT_NAME"):
        level, is_from = steps[at - 2][1], steps[at - 1][1] is not None
        path: tuple[str, ...] = ()
        left = len(steps[at - 1][1]) if is_from else 1
        for operation, argument in steps[at + 1 :]:
            if operation == "IMPORT_FROM":
                path = (argument,) if is_from else (*path, argument)
            elif operation.startswith("STORE_"):
                is_local = operation.startswith(("STORE_FAST", "STORE_DEREF"))
                variable = _names(argument)[0] if is_local else None
                found.append(Import(steps[at][1], level, path, is_from, variable))
                if not (left := left - 1):
                    break
    return found
