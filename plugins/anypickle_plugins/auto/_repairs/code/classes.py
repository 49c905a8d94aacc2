"""Classes by value.

cloudpickle's way drops overrides that equal the base's value, loses slots and the order of
attributes, reruns the metaclass without its keywords, and resets a live class on loading.
"""

import sys
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState, cloudpickle
from ..._introspection import accepts, is_standard, slots_to_declare
from ..._private_apis import ABC_DATA, virtual_subclasses
from ..._skeletons import is_shadowed
from .functions import annotations_of

_IMMUTABLE_TYPE = 1 << 8
_SINGLETON_TYPES = (type(None), type(...), type(NotImplemented))
_ATOMS = (type(None), bool, int, float, str, bytes)
_REMADE = {ABC_DATA, "__annotate_func__", "__annotations_cache__", "__slotnames__"}


def reduce_class(dump: DumpState, cls: type) -> Any:
    if dump.goes_by_name(cls) or any(cls is singleton for singleton in _SINGLETON_TYPES):
        return NotImplemented
    if _is_compiled(cls):
        if toolkit.is_importable(cls):
            return NotImplemented
        return cloudpickle().reduce_interpreter_type(cls)
    attributes = _attributes(cls)
    # Setting these on the class would reach the metaclass's descriptor of the same name.
    namespace = {name: attributes.pop(name) for name in list(attributes) if is_shadowed(cls, name)}
    constants = {k: attributes.pop(k) for k, v in list(attributes.items()) if type(v) in _ATOMS}
    namespace |= {**constants, "__qualname__": cls.__qualname__}
    if (slots := slots_to_declare(cls)) is not None:
        namespace["__slots__"] = slots
    key, builder = cloudpickle().tracking_id(cls), _builder(dump, type(cls))
    arguments = key, type(cls), builder, cls.__name__, cls.__bases__, namespace

    batches: list[dict[str, Any]] = [constants, {}, {}, {}, {}]
    for name, value in attributes.items():
        batches[_batch_of(name, value)][name] = value
    steps = [Call(rebuild.fill_class, cls, batch) for batch in batches if batch]
    hook_owner = None if builder else _hook_owner(dump, cls)
    state = steps, list(vars(cls)), virtual_subclasses(cls), hook_owner
    return rebuild.skeleton, arguments, state, None, None, rebuild.finish_class


def _is_compiled(cls: type) -> bool:
    if cls.__flags__ & _IMMUTABLE_TYPE:
        return True
    return any(
        (
            type(member) in (WrapperDescriptorType, MethodDescriptorType)
            and member.__objclass__ is cls
        )
        or (type(member) is BuiltinFunctionType and name == "__new__" and member.__self__ is cls)
        for name, member in vars(cls).items()
    )


def _attributes(cls: type) -> dict[str, Any]:
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if name not in _REMADE and not _is_own_storage(cls, name, value)
    }
    if hasattr(attributes.get("__slots__"), "__next__"):  # used up by the class statement
        attributes["__slots__"] = slots_to_declare(cls)
    if sys.version_info >= (3, 14) and (annotations := annotations_of(cls)):
        attributes["__annotations__"] = annotations
    if attributes.get("__pydantic_complete__"):
        # Every local variable of the function that defined the model, no longer needed.
        attributes["__pydantic_parent_namespace__"] = None
    return attributes


def _is_own_storage(cls: type, name: str, value: Any) -> bool:
    """A slot, `__dict__` or `__weakref__`, which the new class makes for itself."""
    if type(value) not in (MemberDescriptorType, GetSetDescriptorType) or value.__name__ != name:
        return False
    return value.__objclass__ is cls or name in ("__dict__", "__weakref__")


def _batch_of(name: str, value: Any) -> int:
    """An attribute can lead to an instance of the class, which needs the methods to load."""
    function = value.__func__ if type(value) in (classmethod, staticmethod) else value
    if type(function) is not FunctionType:
        return 3 if hasattr(type(value), "__get__") else 4
    captured = toolkit.globals_used(function).values()
    is_self_contained = set(function.__code__.co_freevars) <= {"__class__"} and all(
        issubclass(type(used), (type, ModuleType, *_ATOMS)) for used in captured
    )
    return 1 if is_self_contained else 2 if name.startswith("__") else 3


def _builder(dump: DumpState, metaclass: type) -> type | None:
    """A library's metaclass, if one must run again: it may register the class somewhere.

    What any other did to the class is among the attributes that travel.
    """
    for base in metaclass.__mro__:
        if dump.goes_by_name(base) and vars(base).keys() & {"__new__", "__init__"}:
            library = base.__module__.partition(".")[0]
            keeps_all_in_class = library in ("pydantic", "typing_extensions") or (
                is_standard(base.__module__) and (base is type or not _is_compiled(base))
            )
            return None if keeps_all_in_class else base
    return None


def _hook_owner(dump: DumpState, cls: type) -> type | None:
    """The base whose `__init_subclass__` runs again, for the same reason, if it can."""
    for base in cls.__mro__[1:]:
        hook = getattr(vars(base).get("__init_subclass__"), "__func__", None)
        if hook is not None and dump.goes_by_name(base) and not is_standard(base.__module__):
            return base if accepts(hook, cls) else None  # Python does not keep class keywords
    return None
