"""Making classes at the receiver, once each, without running their class statement again."""

import abc
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from ._introspection import accepts, class_attribute
from ._private_apis import ABC_DATA, initialize_abc

# `type` has descriptors for these too, but they store the value in the class.
_STORED = {"__abstractmethods__", "__annotations__", "__doc__", "__module__", "__type_params__"}

# By id, since a metaclass may hash a class by attributes that it does not have yet.
_received: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_finished: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def was_received(definition: Any) -> bool:
    return id(definition) in _received


def tracked(key: str, make: Callable[[], Any]) -> Any:
    # cloudpickle's table, so that a class that comes back by way of Dask or joblib is known too.
    from .. import _cloudpickle_internals as internals

    known = internals.tracked(key)
    if known is not None:
        return known
    made = make()
    _received[id(made)] = made
    return internals.track(key, made)


class _Made(BaseException):
    pass


class _Interrupter:
    """A class attribute that ends `type.__new__` just before `__init_subclass__` is called."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.made = owner
        raise _Made


def new_class(
    metaclass: Any, builder: Any, name: str, bases: Any, namespace: dict[str, Any]
) -> Any:
    if builder is not None and _needs_no_keywords(builder, metaclass, name, bases, namespace):
        try:
            body = builder.__prepare__(name, bases)
            for key, value in namespace.items():
                body[key] = value
            cls = builder.__new__(metaclass, name, bases, body)
            builder.__init__(cls, name, bases, body)
        except Exception as error:
            _warn_not_run(f"the metaclass {builder.__name__}", name, error)
        else:
            return cls
    interrupter = _Interrupter()
    try:
        type.__new__(metaclass, name, bases, {**namespace, "__interrupter__": interrupter})
    except (_Made, RuntimeError):  # Python 3.11 wraps it in the second
        if not hasattr(interrupter, "made"):
            raise
    cls = interrupter.made
    type.__delattr__(cls, "__interrupter__")
    if isinstance(cls, abc.ABCMeta):
        initialize_abc(cls)
    return cls


def set_attributes(cls: type, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if name in vars(cls) and vars(cls)[name] is value:
            continue
        try:
            type.__setattr__(cls, name, value)
        except TypeError:  # a compiled metaclass insists on its own
            setattr(cls, name, value)


def finish(cls: Any, names: list[str], virtual_subclasses: list[type], hook_owner: Any) -> None:
    for subclass in virtual_subclasses:
        abc.ABCMeta.register(cls, subclass)
    if id(cls) in _finished:
        return
    _finished[id(cls)] = cls
    # Constants came first, so the order of definition has to be restored.
    attributes = {name: vars(cls)[name] for name in names if name in vars(cls)}
    if hook_owner is not None:
        try:
            vars(hook_owner)["__init_subclass__"].__get__(None, cls)()
        except Exception as error:
            _warn_not_run(f"{hook_owner.__name__}.__init_subclass__", cls.__name__, error)
    if class_attribute(type(cls), "__setattr__") is vars(type)["__setattr__"]:
        for name in list(vars(cls)):
            if not (name.startswith("__") or name == ABC_DATA or is_shadowed(cls, name)):
                type.__delattr__(cls, name)
    set_attributes(cls, attributes)


def _needs_no_keywords(builder: Any, *arguments: Any) -> bool:
    """Python does not keep those of a class statement."""
    return all(accepts(method, *arguments) for method in (builder.__new__, builder.__init__))


def _warn_not_run(hook: str, name: str, error: Exception) -> None:
    warnings.warn(
        f"{hook} failed for the received class {name} ({error!r}). The class has all its "
        "attributes, but is missing from any registry that this would have added it to.",
        RuntimeWarning,
        stacklevel=2,
    )


def is_shadowed(cls: type, name: str) -> bool:
    """Whether the metaclass takes assignments to this attribute for itself."""
    return name not in _STORED and hasattr(type(class_attribute(type(cls), name)), "__set__")
