"""The variables through which code gets from one object to the next, each with a step of a path."""

import collections
import contextlib
import enum
import functools
import importlib
import io
import threading
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeAlias

from ...introspection import SCALARS, attributes, is_standard, mentions, own_dict, variables_of
from ...introspection._functions import UNBOUND, imported_name, put
from ...introspection._known_types import (
    CONSTANTS,
    OUTSIDE,
    PLUMBING,
    WEAK_CACHES,
    base_among,
    caches_of,
)
from ...introspection._objects import compiled_bases

#: By step, a value and the function that assigns another. That is None where none can be.
Variables: TypeAlias = dict[str, tuple[Any, Callable[[Any], None] | None]]

#: Their code is not followed: its variables are the process's, like the generator of `random`.
_ARRAY_LIBRARIES = {"jax", "numpy", "pandas", "polars", "pyarrow", "scipy", "tensorflow", "torch"}
_WRAPPERS: dict[type, list[str]] = {classmethod: ["__func__"], staticmethod: ["__func__"]}
_WRAPPERS |= {property: ["fget", "fset"], collections.defaultdict: ["default_factory"]}
_IGNORED = PLUMBING | OUTSIDE | WEAK_CACHES
by_type: Callable[[Any], Callable[[type], bool]] = functools.lru_cache(maxsize=1024)
_BOUND = (MethodType, BuiltinFunctionType, MethodWrapperType)


@by_type
def is_constant_type(kind: Any) -> bool:
    """Return whether nothing in an instance is part of a state, so that it is not looked into."""
    if kind in SCALARS or kind is object or issubclass(kind, ModuleType | enum.Enum):
        return True
    if issubclass(kind, (type, FunctionType, tuple, frozenset, *_BOUND, *_WRAPPERS)):
        return False
    if _is_ignored(kind) or base_among(kind, CONSTANTS):
        return True
    # By Python's own rule, what is hashed by its value does not change.
    hasher = next(base for base in kind.__mro__ if "__hash__" in vars(base))
    is_value = hasher is not object and kind.__hash__ is not None and "__eq__" in vars(hasher)
    bases = compiled_bases(kind)
    is_descriptor = bases and "__get__" in vars(bases[0]) and not hasattr(kind, "cache_info")
    return bool(is_descriptor or (is_value and (bases or not _is_followed(hasher.__module__))))


def is_plumbing(obj: Any) -> bool:
    """Return whether `obj` only reports on the work, as a logger, a bar or a log file does."""
    if issubclass(type(obj), io.IOBase) and not hasattr(obj, "getvalue"):
        return bool(obj.closed or not obj.readable())
    return _is_ignored(type(obj))


@by_type
def _is_ignored(kind: Any) -> bool:
    return base_among(kind, _IGNORED) is not None


def _is_followed(module: Any) -> bool:
    name = str(module.get("__name__") if type(module) is dict else module)
    package = name.partition(".")[0]
    return not (is_standard(module) or package in _ARRAY_LIBRARIES or package == "anypickle")


def variables_in(obj: Any) -> Variables:
    """Return the variables of a function, a method, a class or an instance."""
    kind = type(obj)
    if kind is FunctionType:
        return _of_function(obj)
    if issubclass(kind, type):
        return _of_class(obj) if _is_followed(obj.__module__) else {}
    if kind is MethodType:
        return _of_call(obj.__func__, [obj.__self__], {})
    if kind in _BOUND:
        return {"self": (obj.__self__, None)}
    caches = caches_of(kind)
    found: Variables = {
        name: (value, functools.partial(assign_attribute, obj, name))
        for name, value in attributes(obj).items()
        if type(name) is str and name not in caches and name != "_cursor"
    }
    if issubclass(kind, functools.partial):
        found |= _of_call(obj.func, obj.args, obj.keywords)
    for base in filter(_WRAPPERS.__contains__, kind.__mro__):
        found |= {name: (getattr(obj, name), None) for name in _WRAPPERS[base]}
    return found | {"__class__": (kind, None)} if _is_followed(kind.__module__) else found


def _of_function(function: FunctionType) -> Variables:
    is_followed, found = _is_followed(function.__globals__), {}
    for kind, name, value, assign in variables_of(function, unbound=True):
        if kind == "module attribute" and not _is_followed(assign.args[0]):  # type: ignore[attr-defined]
            continue
        # A library's wrapper leads on to the function that it wraps.
        if is_followed or (kind in ("closure", "attribute") and callable(value)):
            found[f"<{kind} {name}>" if name in found else name] = value, assign
    return found  # type: ignore[return-value]


def _of_class(cls: type) -> Variables:
    found: Variables = {f"<base {at}>": (base, None) for at, base in enumerate(cls.__bases__)}
    for name, value in list(vars(cls).items()):
        # The other special names are Python's and libraries' descriptions of the class.
        if not (name[:2] == name[-2:] == "__") or hasattr(type(value), "__get__"):
            found[name] = value, functools.partial(assign_attribute, cls, name)
    return found


def _of_call(function: Any, arguments: Any, keywords: dict[str, Any]) -> Variables:
    is_named = type(function) is FunctionType and _is_followed(function.__globals__)
    names = [*(function.__code__.co_varnames if is_named else ()), *map(str, range(len(arguments)))]
    given = {"<function>": function, **dict(zip(names, arguments, strict=False)), **keywords}
    return {name: (value, None) for name, value in given.items()}


def assign_attribute(holder: Any, name: str, value: Any) -> None:
    """Set or delete an attribute, past any `__setattr__`."""
    base: Any = type if issubclass(type(holder), type) else object
    if name in own_dict(holder) or isinstance(holder, threading.local):
        put(own_dict(holder), name, value)
    elif value is not UNBOUND:
        base.__setattr__(holder, name, value)
    else:
        with contextlib.suppress(AttributeError):
            base.__delattr__(holder, name)


def import_for(function: FunctionType) -> None:
    """Import what a function imports in its body, as that may have variables to follow."""
    for statement in mentions(function.__code__).imports:
        if _is_followed(name := imported_name(function, statement)):
            with contextlib.suppress(ImportError):  # the function may be ready for that
                importlib.__import__(name, fromlist=statement.path[:1])
