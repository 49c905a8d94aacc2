"""What `auto` writes into payloads by name.

Stored payloads call these for ever: this module's path, its public names and their arguments
never change.
"""

import builtins
import contextlib
import enum
import functools
import importlib
import itertools
import re
import sys
import weakref
from collections.abc import Callable
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from anypickle import toolkit

from . import _skeletons

_SLOT_TYPES = (MemberDescriptorType, GetSetDescriptorType)


def first(*values: Any) -> Any:
    return values[0]


def set_fields(obj: Any, fields: dict[str, Any]) -> None:
    """Store attributes, past any `__setattr__` or property."""
    for name, value in fields.items():
        members = (vars(base).get(name) for base in type(obj).__mro__)
        slot: Any = next((member for member in members if type(member) in _SLOT_TYPES), None)
        if slot is None:
            object.__getattribute__(obj, "__dict__")[name] = value
        else:
            slot.__set__(obj, value)


def fill_instance(obj: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    attributes, slots = state
    if attributes:
        object.__getattribute__(obj, "__dict__").update(attributes)
    for name, value in slots.items():
        try:
            setattr(obj, name, value)  # as pickle does, with any side effects
        except Exception:
            set_fields(obj, {name: value})


def replace_seeds(obj: Any, seeded: list[str], state: Any) -> None:
    for name in seeded:
        getattr(obj, "__dict__", {}).pop(name, None)
    toolkit.set_state(obj, state)


def look_up(module_name: str, path: str) -> Any:
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None),
        path.split("."),
        sys.modules.get(module_name),
    )


def sentinel(module_name: str, path: str, cls: type, label: dict[str, str]) -> Any:
    """The receiver's own marker. If it has none, nothing can tell a copy from it."""
    with contextlib.suppress(ImportError):
        importlib.import_module(module_name)
    found = look_up(module_name, path)
    if type(found) is cls and all(getattr(found, k, None) == v for k, v in label.items()):
        return found
    copy: Any = object.__new__(cls)
    set_fields(copy, label)
    return copy


# Functions and modules


def code(filename: str, *arguments: Any) -> CodeType:
    return CodeType(*arguments).replace(co_filename=filename)


def cell() -> CellType:
    return CellType()


def function(code: CodeType, namespace: dict[str, Any], *cells: CellType) -> FunctionType:
    namespace.setdefault("__builtins__", builtins)
    return FunctionType(code, namespace, None, None, cells)


def fill_function(function: Any, state: tuple[Any, ...]) -> None:
    _submodules, variables, cell_contents, attributes = state
    function.__globals__.update(variables)
    for index, value in cell_contents.items():
        function.__closure__[index].cell_contents = value
    for name, value in attributes.items():
        setattr(function, name, value)


def method(function: Any, receiver: Any, cls: type, name: str | None) -> MethodType:
    if name is not None and not _skeletons.was_received(cls):
        own = getattr(cls, name)  # back home, where the class keeps its own functions
        function = getattr(own, "__func__", own)
    return MethodType(function, receiver)


def module(name: str, cls: type[ModuleType] | None) -> ModuleType:
    blank = ModuleType.__new__(cls or ModuleType)
    ModuleType.__init__(blank, name)
    return blank


def namespace(module: ModuleType, identity: dict[str, Any]) -> dict[str, Any]:
    fill_dict(module, identity)
    return vars(module)


def fill_dict(obj: Any, attributes: dict[str, Any]) -> None:
    vars(obj).update(attributes)


def descriptor(cls: type, base: Any, arguments: tuple[Any, ...]) -> Any:
    instance = base.__new__(cls, *arguments)
    base.__init__(instance, *arguments)
    return instance


def class_member(cls: type, name: str) -> Any:
    return vars(cls)[name]


# Classes and typing constructs. Loading changes one only in a process that received it.


def skeleton(
    key: str, metaclass: type, builder: Any, name: str, bases: Any, namespace: dict[str, Any]
) -> Any:
    return _skeletons.tracked(
        key, lambda: _skeletons.new_class(metaclass, builder, name, bases, namespace)
    )


def fill_class(cls: type, attributes: dict[str, Any]) -> None:
    if _skeletons.was_received(cls):
        _skeletons.set_attributes(cls, attributes)


def finish_class(cls: type, state: tuple[Any, ...]) -> None:
    _filled, names, virtual_subclasses, hook_owner = state
    if _skeletons.was_received(cls):
        _skeletons.finish(cls, names, virtual_subclasses, hook_owner)


def tracked(key: str, make: Callable[[], Any]) -> Any:
    return _skeletons.tracked(key, make)


def fill_received(construct: Any, attributes: dict[str, Any]) -> None:
    if _skeletons.was_received(construct):
        for name, value in attributes.items():
            setattr(construct, name, value)


def enum_member(cls: Any, name: str | None, value: Any, base: Any, data: tuple[Any, ...]) -> Any:
    if "_member_map_" in vars(cls):
        return cls._member_map_[name] if name in cls._member_map_ else cls(value)
    member = base.__new__(cls, *data)
    if issubclass(base, list | dict | set):
        base.__init__(member, *data)
    vars(member).update(_name_=name, _value_=value)  # its hash needs the name
    return member


def fill_enum_member(member: enum.Enum, attributes: dict[str, Any]) -> None:
    if _skeletons.was_received(type(member)):
        fill_dict(member, attributes)


def generic_alias(cls: type, name: str, module_name: str, value: Any, parameters: Any) -> Any:
    # An alias takes its module from the frame that makes it.
    scope = {"__name__": module_name, "make": functools.partial(cls, type_params=parameters)}
    return eval("lambda *arguments: make(*arguments)", scope)(name, value)


def lazy_alias(name: str, module_name: str, box: list[Any]) -> Any:
    """Only the `type` statement makes an alias whose value can come later."""
    if not name.isidentifier():
        raise ValueError(f"{name!r} is no name for a type alias")
    scope = {"__name__": module_name, "__box__": box}
    exec(f"type {name} = __box__[0]", scope)
    return scope[name]


def fill_lazy_alias(alias: Any, state: tuple[list[Any], Any]) -> None:
    state[0].append(state[1])


# Instances


def fill_exception(error: Any, state: tuple[Any, dict[str, Any]]) -> None:
    own, extras = state
    if own and type(error).__setstate__ is BaseException.__setstate__:
        set_fields(error, own)
    elif own:
        error.__setstate__(own)
    set_fields(error, extras)


def fill_array(array: Any, state: tuple[Any, dict[str, Any]]) -> None:
    array.__setstate__(state[0])
    set_fields(array, state[1])


def nth_match(index: int, pattern: re.Pattern[Any], *arguments: Any) -> re.Match[Any]:
    return next(itertools.islice(pattern.finditer(*arguments), index, None))


def mapping_proxy(mapping: Any) -> MappingProxyType[Any, Any]:
    return MappingProxyType(mapping)


def memory_view(source: Any, format: Any, shape: tuple[int, ...], readonly: bool) -> Any:
    view = memoryview(source).cast("B")
    view = view.cast(format, shape) if view.nbytes else view
    return view.toreadonly() if readonly else view


def weak_reference(cls: type[weakref.ref[Any]], target: Any, callback: Any) -> Any:
    if target is None:
        return weakref.ref.__new__(cls, set())  # dead, as it was
    return weakref.ref.__new__(cls, target, callback)


def weak_container(cls: type, base: Any) -> Any:
    container: Any = object.__new__(cls)
    base.__init__(container)
    return container


def fill_weak_container(container: Any, state: tuple[Any, dict[str, Any]]) -> None:
    fill_dict(container, state[1])
    container.update(state[0])
