"""A pool worker's `__main__`: the one namespace of all functions that come from the caller's."""

import contextlib
import dis
import functools
import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._naming import globals_used, is_from_main
from .._parts import live_parts, own_dict

_ATOMS = (type(None), bool, int, float, str)
_CONTAINERS = (dict, list, set, tuple, frozenset)
_WRAPPERS = (MethodType, classmethod, staticmethod, property, functools.partial)
_FUNCTION_ATTRIBUTES = (
    *("__name__", "__qualname__", "__module__", "__doc__"),
    *("__defaults__", "__kwdefaults__", "__dict__"),
)
_LARGEST_COMPARED = 10_000

#: A variable, as (None, name), or an attribute of a class or function, as (its name, attribute).
Place = tuple[str | None, str]


class Namespace:
    def __init__(self) -> None:
        self._variables = _main_globals()
        self._from_initializer: dict[Place, Any] = {}
        self._last_sent: dict[str, object] = {}
        self._rebound: dict[int, tuple[FunctionType, FunctionType]] = {}

    def rebind(self, loaded: FunctionType) -> FunctionType:
        """`loaded` with this namespace as its globals. In a cycle it may be unfinished as yet."""
        if id(loaded) not in self._rebound:
            self._rebound[id(loaded)] = loaded, copy_of(loaded, self._variables)
        function = self._rebound[id(loaded)][1]
        _copy_attributes(loaded, function)
        self.update(globals_used(loaded))
        return function

    def update(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            sent = _as_initial_value(value)
            # So a counter or cache that starts as 0, None or {} lasts from task to task.
            is_as_before = sent is not None and sent == self._last_sent.get(name)
            self._last_sent[name] = sent
            is_kept = is_as_before and name in self._variables
            if not is_kept and (None, name) not in self._from_initializer:
                self._variables[name] = value

    def finish_loading(self) -> None:
        for loaded, _ in list(self._rebound.values()):
            self.rebind(loaded)
        self._rebound.clear()
        for (owner, name), value in self._from_initializer.items():
            if owner is not None and _is_definition(self._variables.get(owner)):
                setattr(self._variables[owner], name, value)

    @contextlib.contextmanager
    def initializing(self, roots: Iterable[Any]) -> Iterator[None]:
        """What the code under `roots` sets or changes in this block wins from then on."""
        functions = functions_under(roots, self._variables)
        steps = [step for function in functions for step in _instructions(function.__code__)]
        mentioned = {step.argval for step in steps if step.opcode in dis.hasname}
        stored = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        before = self._places()
        contents = {
            place: _contents(value)
            for place, value in before.items()
            if place[1] in mentioned and _is_mutable_data(value)
        }
        yield
        for place, value in self._places().items():
            is_set = before.get(place, before) is not value or (not place[0] and place[1] in stored)
            is_changed = place in contents and (contents[place] or 0) != _contents(value)
            if is_set or is_changed:
                self._from_initializer[place] = value

    def _places(self) -> dict[Place, Any]:
        places: dict[Place, Any] = {}
        for name, value in list(self._variables.items()):
            places[None, name] = value
            if _is_definition(value):
                own = vars(value).items()
                places |= {(name, key): part for key, part in own if not key.startswith("__")}
        return places


def _main_globals() -> dict[str, Any]:
    variables = vars(sys.modules["__main__"])
    # A spawned child's __main__ is only a copy of the namespace that the script ran in.
    for function in functions_under(list(variables.values()), None):
        if function.__globals__.get("__name__") == "__mp_main__":
            return function.__globals__
    return variables


def copy_of(function: FunctionType, variables: dict[str, Any]) -> FunctionType:
    copy = FunctionType(function.__code__, variables, None, None, function.__closure__)
    _copy_attributes(function, copy)
    return copy


def _copy_attributes(source: FunctionType, target: FunctionType) -> None:
    # From Python 3.14, reading annotations evaluates them.
    is_lazy = getattr(source, "__annotate__", None) is not None
    for name in *_FUNCTION_ATTRIBUTES, "__annotate__" if is_lazy else "__annotations__":
        setattr(target, name, getattr(source, name))
    if parameters := getattr(source, "__type_params__", None):
        setattr(target, "__type_params__", parameters)  # noqa: B010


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


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)


def _is_definition(value: Any) -> bool:
    return issubclass(type(value), type | FunctionType) and is_from_main(value)


def _as_initial_value(value: Any) -> object:
    """Something to compare, for a scalar or an empty container."""
    kind = type(value)
    if kind in _ATOMS:
        return kind, value.hex() if kind is float else value
    is_container = kind in _CONTAINERS or kind.__module__ == "collections"
    return kind if is_container and hasattr(kind, "__len__") and not len(value) else None


def _is_mutable_data(value: Any) -> bool:
    kind: Any = type(value)
    is_code = issubclass(kind, type | ModuleType) or hasattr(kind, "__get__")
    return not is_code and (kind.__hash__ in (None, object.__hash__) or kind is tuple)


class _PlainDataPickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        raise TypeError


def _contents(value: Any) -> bytes | None:
    """None if there is no telling whether it has changed, as with a random generator."""
    if type(value) in _CONTAINERS and len(value) > _LARGEST_COMPARED:
        return None
    file = io.BytesIO()
    try:
        _PlainDataPickler(file).dump(value)
    except (TypeError, RecursionError):
        return None
    return file.getvalue()
