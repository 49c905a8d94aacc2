"""What a function's bytecode mentions, and copies of a function."""

import functools
from types import CodeType, FunctionType
from typing import Any

_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType, *operations: str) -> tuple[str, ...]:
    """The names that the code uses, nested code included.

    With `operations`, only those of the instructions that have one of these in their own name.
    """
    import dis

    names = [
        step.argval
        for step in (dis.get_instructions(code) if operations else ())
        if step.opcode in dis.hasname and any(word in step.opname for word in operations)
    ]
    names += () if operations else code.co_names
    for constant in code.co_consts:
        if type(constant) is CodeType:
            names += names_in(constant, *operations)
    return tuple(dict.fromkeys(names))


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
