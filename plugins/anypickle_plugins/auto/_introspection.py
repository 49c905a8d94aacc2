"""Questions about classes, modules and instances that several repairs ask."""

import functools
import inspect
import sys
from collections.abc import Sequence
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from anypickle import toolkit

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
DEFINITIONS = (type, FunctionType, ModuleType)
MAIN_NAMES = ("__main__", "__mp_main__")
#: In the `__flags__` of most compiled classes.
IMMUTABLE_TYPE = 1 << 8

_STANDARD_FOLDER = getattr(functools, "__file__", "").removesuffix("functools.py")


def is_standard(module_name: object) -> bool:
    """Whether a module belongs to the standard library, and so is at every receiver."""
    if not isinstance(module_name, str):
        return False
    return module_name.partition(".")[0] in sys.stdlib_module_names and not _shadows(module_name)


def _shadows(module_name: str) -> bool:
    """A project's own `test` or `code` package has a standard name and is not standard."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return isinstance(path, str) and not path.startswith(_STANDARD_FOLDER)


def module_of(namespace: dict[str, Any]) -> ModuleType | None:
    """The imported module whose globals these are."""
    name = namespace.get("__name__")
    module = sys.modules.get(name) if isinstance(name, str) else None
    return module if getattr(module, "__dict__", None) is namespace else None


def customizes(cls: type, *methods: str) -> bool:
    """Whether code outside the standard library defines one of these methods for `cls`."""
    for base in cls.__mro__:
        if base is object or vars(base).keys().isdisjoint(methods):
            continue
        # The `__reduce_ex__` of a Serializable only stands in front of the one that it replaced.
        own = (vars(base)[name] for name in methods if name in vars(base))
        if not is_standard(base.__module__) and any(getattr(m, "replaced", True) for m in own):
            return True
    return False


def is_serializable(cls: type) -> bool:
    return hasattr(cls.__reduce_ex__, "replaced")


def unrouted(cls: Any) -> Any:
    """Its `__reduce_ex__`, without the state hooks."""
    return cls.__reduce_ex__.beneath(cls) if is_serializable(cls) else cls.__reduce_ex__


def mangled(owner: type, name: str) -> str:
    if not name.startswith("__") or name.endswith("__") or not owner.__name__.strip("_"):
        return name
    return f"_{owner.__name__.lstrip('_')}{name}"


def class_attribute(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in (members := base.__dict__):
            return members[name]
    return None


def slots_to_declare(cls: type) -> tuple[str, ...] | None:
    """A `__slots__` that gives a new class the layout of `cls`, whose own may be used up."""
    names = set(own_slots(cls))
    if not names and "__slots__" not in vars(cls):
        return None
    declared = vars(cls).get("__slots__")
    if isinstance(declared, tuple | list | dict | set | frozenset):
        # A slot's descriptor may have been replaced by a wrapper.
        names.update(mangled(cls, name) for name in declared if name in vars(cls))
    names -= {"__dict__", "__weakref__"}
    if cls.__dictoffset__ and not any(base.__dictoffset__ for base in cls.__bases__):
        names.add("__dict__")
    if cls.__weakrefoffset__ and not any(base.__weakrefoffset__ for base in cls.__bases__):
        names.add("__weakref__")
    return tuple(sorted(names))


def own_slots(cls: type) -> list[str]:
    return [
        name
        for name, member in vars(cls).items()
        if type(member) is MemberDescriptorType and member.__objclass__ is cls
    ]


def slot_values(obj: Any, owners: Sequence[type] | None = None) -> dict[str, Any]:
    """The filled slots of the classes written in Python, or just of `owners`."""
    values: dict[str, Any] = {}
    for base in reversed(type(obj).__mro__ if owners is None else owners):
        for name in own_slots(base) if "__slots__" in vars(base) else ():
            try:
                values[name] = vars(base)[name].__get__(obj)
            except AttributeError:
                continue  # empty
    return values


def own_dict(obj: Any) -> dict[str, Any]:
    """Not `vars`, which a proxy's `__getattr__` would answer with its target's."""
    try:
        return dict(object.__getattribute__(obj, "__dict__"))
    except AttributeError:
        return {}


def fields_of(obj: Any) -> dict[str, Any]:
    return own_dict(obj) | slot_values(obj)


def is_plain_python(kind: Any) -> bool:
    """Whether `object.__new__` makes an instance, and its state is all there is to it."""
    return (
        kind.__reduce__ is object.__reduce__
        and not hasattr(kind, "__getnewargs__")
        and not hasattr(kind, "__getnewargs_ex__")
        and all(base is object or not base.__flags__ & IMMUTABLE_TYPE for base in kind.__mro__)
    )


def signature_of(function: Any) -> inspect.Signature:
    """From Python 3.14 this would evaluate its annotations, which may name what is not there."""
    if sys.version_info < (3, 14):
        return inspect.signature(function)
    import annotationlib  # which inspect has imported

    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)


def accepts(function: Any, *arguments: Any) -> bool:
    """False if it is written in Python, and its signature does not fit these arguments."""
    try:
        if isinstance(function, FunctionType):
            signature_of(function).bind(*arguments)
    except TypeError:
        return False
    return True


def attribute_at(module_name: str, path: str) -> Any:
    return functools.reduce(
        lambda owner, name: getattr(owner, name, None),
        path.split("."),
        sys.modules.get(module_name),
    )


def overrides(kind: type, base: type, *names: str) -> bool:
    """Whether `kind` has something else under one of these names than `base` has."""
    return any(class_attribute(kind, name) is not class_attribute(base, name) for name in names)


def cell_values(function: FunctionType) -> dict[int, Any]:
    """By position, the contents of the cells that are bound."""
    contents = {}
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            contents[index] = cell.cell_contents
        except ValueError:
            continue
    return contents


def fields_in(obj: Any, state: Any) -> dict[str, Any]:
    """The attributes of `obj` that are in a state of it. The others are not meant to travel."""
    fields = fields_of(obj)
    values = set(map(id, fields.values()))

    def parts_of(part: Any) -> Any:
        if id(part) in values or type(part) not in (tuple, list, dict):
            return ()
        return part.values() if type(part) is dict else part

    sent = set(map(id, toolkit.reachable([state], parts_of)))
    return {name: value for name, value in fields.items() if id(value) in sent}


def is_structure(cls: type) -> bool:
    ctypes = sys.modules.get("ctypes")
    return ctypes is not None and issubclass(cls, ctypes.Structure | ctypes.Union)
