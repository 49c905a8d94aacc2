"""How code uses its variables: which it compares by identity, and which it passes on whole."""

import functools
import opcode
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from anypickle import toolkit

from .._introspection import own_dict

_NAMED_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR")
_CHANGING_METHODS = ("add", "append", "extend", "insert", "setdefault", "update")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")


@functools.lru_cache(maxsize=4096)
def compared_by_identity(code: CodeType) -> frozenset[str]:
    """The globals and attributes on either side of an `is`, unless a constant is on the other."""
    if not any(opcode.opmap["IS_OP"] in inner.co_code[::2] for inner in _nested(code)):
        return frozenset()  # without the time of a disassembly
    steps, names = toolkit.instructions(code), set()
    for right in (n - 1 for n, (operation, _) in enumerate(steps) if operation == "IS_OP"):
        left = right
        while steps[left][0] == "LOAD_ATTR":
            left -= 1
        operands = steps[left - 1], steps[right]
        if not any(operation in _CONSTANT_LOADS for operation, _ in operands):
            names |= {name for operation, name in operands if operation in _NAMED_LOADS}
    return frozenset(names)


def compared_in(namespace: dict[str, Any], names: set[str]) -> set[str]:
    """Those of `names` that a module's functions and methods compare by identity."""
    found: set[str] = set()
    for code in _code_of_module(namespace) if names else ():
        if not all(names.isdisjoint(inner.co_names) for inner in _nested(code)):
            found |= names & compared_by_identity(code)
    return found


@functools.lru_cache(maxsize=1024)
def changed_globals(code: CodeType) -> frozenset[str]:
    """Those that it assigns, assigns an item of, or calls a method of that changes a container."""
    names, loaded = set(toolkit.names_in(code, "STORE_GLOBAL")), None
    names |= {
        chain[0] for chain in toolkit.attribute_chains(code) if chain[-1] in _CHANGING_METHODS
    }
    for operation, argument in toolkit.instructions(code):
        if operation in ("STORE_SUBSCR", "COPY") and loaded:  # the second is of `name[key] += 1`
            names.add(loaded)
        if operation == "LOAD_GLOBAL":
            loaded = argument
        elif not operation.startswith("LOAD_"):
            loaded = None
    return frozenset(names)


def _nested(code: CodeType) -> Iterator[CodeType]:
    return toolkit.reachable([code], lambda c: [k for k in c.co_consts if type(k) is CodeType])


def _code_of_module(namespace: dict[str, Any]) -> Iterator[CodeType]:
    def parts_of(obj: Any) -> Any:
        kind = type(obj)
        if issubclass(kind, type):
            is_own = vars(obj).get("__module__") == namespace.get("__name__")
            return list(vars(obj).values()) if is_own else ()
        if kind is property:
            return obj.fget, obj.fset
        if kind is classmethod or kind is staticmethod:
            return [obj.__func__]
        return [own_dict(obj).get("__wrapped__")] if "__get__" in vars(kind) else ()

    found = toolkit.reachable(list(namespace.values()), parts_of)
    return (f.__code__ for f in found if type(f) is FunctionType and f.__globals__ is namespace)
