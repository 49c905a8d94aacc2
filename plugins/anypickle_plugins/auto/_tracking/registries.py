"""The containers in which a library's metaclass or `__init_subclass__` registers classes.

Such a hook runs again at the receiver, but without the class's keywords, which Python does not
keep. So what it then registers about the class is taken back, and the sender's entries go there.
"""

import collections
import contextlib
import gc
import weakref
from collections.abc import Iterable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from anypickle import toolkit

from .._introspection import ATOMS, DEFINITIONS, cell_values, is_standard, own_dict

#: From a hook to one container: its owner's name, then names and keys.
Path: TypeAlias = tuple[Any, ...]
#: For each container, its plain type and its entries about one class. A mapping's are pairs.
Entries: TypeAlias = dict[Path, tuple[type, list[Any]]]

_HOOKS = ("__init_subclass__", "__new__", "__init__")
_MAPPINGS = (dict, weakref.WeakValueDictionary, weakref.WeakKeyDictionary)
_SEQUENCES = (list, collections.deque)
_CONTAINERS = (*_MAPPINGS, *_SEQUENCES, set, weakref.WeakSet)
_DEEPEST, _LARGEST = 5, 100_000


def has_hook(owner: type) -> bool:
    return bool(_hooks_of(owner)) and not is_standard(owner.__module__)


def entries_about(cls: type, owners: Iterable[type]) -> Entries:
    found = {}
    for path, container in _registries(owners).items():
        if entries := [entry for entry in _entries(container) if _is_about(cls, container, entry)]:
            found[path] = _plain_type(container), entries
    return found


class Snapshot:
    """The registries of these classes' hooks, as they were before the hooks ran."""

    def __init__(self, owners: list[type]) -> None:
        self._owners = owners
        self._before = [(each, _entries(each)) for each in _registries(owners).values()]

    def take_back(self, cls: type) -> Entries:
        """Remove and return the new entries about `cls`, and put back what was overwritten."""
        before = {id(container): entries for container, entries in self._before}
        taken = {}
        for path, container in _registries(self._owners).items():
            old = {_identity(container, entry) for entry in before.get(id(container), ())}
            new = [entry for entry in _entries(container) if _identity(container, entry) not in old]
            if new := [entry for entry in new if _is_about(cls, container, entry)]:
                taken[path] = _plain_type(container), new
                _remove(container, new)
        for container, entries in self._before:
            if isinstance(container, _MAPPINGS):
                _add(container, [(k, v) for k, v in entries if container.get(k, self) is not v])
        return taken


def register(owners: list[type], entries: Entries) -> None:
    registries = _registries(owners) if entries else {}
    for path, (kind, new) in entries.items():
        if path not in registries and isinstance(parent := registries.get(path[:-1]), _MAPPINGS):
            registries[path] = parent.setdefault(path[-1], kind())
        if _plain_type(registries.get(path)) is kind:
            _add(registries[path], new)


@contextlib.contextmanager
def preserving(values: Iterable[Any]) -> Iterator[None]:
    """Undo what the block changes in a class's attributes, which have been through it before."""
    saved: list[tuple[Any, Any]] = []
    for _ in range(3):
        held = [_own_container(value) for value in values]
        copies = [(each, _entries(each)) for each in held if each is not None]
        saved += copies
        values = [e[1] if isinstance(c, _MAPPINGS) else e for c, copy in copies for e in copy]
    try:
        yield
    finally:
        for container, entries in saved:
            now = [_identity(container, entry) for entry in _entries(container)]
            if now != [_identity(container, entry) for entry in entries]:
                container.clear()
                container.extend(entries) if isinstance(
                    container, _SEQUENCES
                ) else container.update(entries)


def _hooks_of(owner: type) -> list[FunctionType]:
    members = (vars(owner).get(name) for name in _HOOKS[: 3 if issubclass(owner, type) else 1])
    functions = (getattr(member, "__func__", member) for member in members)
    return [function for function in functions if type(function) is FunctionType]


def _registries(owners: Iterable[type]) -> dict[Path, Any]:
    """Breadth first, so that both sides find a container by the same, shortest path."""
    found: dict[Path, Any] = {}
    seen: set[int] = set()
    level: list[tuple[Path, Any]] = []
    for owner in owners:
        steps = [*enumerate(_hooks_of(owner)), *vars(owner).items()]
        level += (
            ((owner.__qualname__, s), part) for s, part in steps if not str(s).startswith("__")
        )
    for _ in range(_DEEPEST):
        below = []
        for path, obj in level:
            if type(obj) in ATOMS or id(obj) in seen:
                continue
            seen.add(id(obj))
            if issubclass(type(obj), _CONTAINERS) and len(obj) <= _LARGEST:
                found[path] = obj
            below += [((*path, step), part) for step, part in _steps_from(obj, len(path))]
        level = below
    return found


def _steps_from(obj: Any, depth: int) -> list[tuple[Any, Any]]:
    kind = type(obj)
    if kind is classmethod or kind is staticmethod or kind is MethodType:
        return [("__func__", obj.__func__), ("__self__", getattr(obj, "__self__", None))]
    if kind is FunctionType:
        is_near = depth <= 3 and not is_standard(obj.__module__)
        return [*toolkit.globals_used(obj).items(), *cell_values(obj).items()] if is_near else []
    if issubclass(kind, _MAPPINGS):
        pairs = _entries(obj) if len(obj) <= _LARGEST else ()
        return [(key, value) for key, value in pairs if type(key) in ATOMS and _is_nested(value)]
    if issubclass(kind, DEFINITIONS) or is_standard(kind.__module__):
        return []
    return [(name, value) for name, value in own_dict(obj).items() if _plain_type(value)]


def _is_nested(value: Any) -> bool:
    """Whether it is a registry within another, and not one class's record."""
    if not issubclass(type(value), _MAPPINGS):
        return issubclass(type(value), _CONTAINERS)
    return all(issubclass(type(inner), (type, *_CONTAINERS)) for inner in list(value.values()))


def _is_about(cls: type, container: Any, entry: Any) -> bool:
    is_pair = isinstance(container, _MAPPINGS)
    if is_pair and type(entry[0]) in ATOMS and _is_nested(entry[1]) and entry[0] != cls.__name__:
        return False
    level = list(entry) if is_pair else [entry]
    if type(level[0]) is str and level[0] == cls.__name__:
        return True
    for _ in range(3):
        if any(part is cls or type(part) is cls for part in level):
            return True
        opened = [
            p for p in level[:100] if not issubclass(type(p), (type, ModuleType, FunctionType))
        ]
        level = gc.get_referents(*opened)
    return False


def _own_container(value: Any) -> Any:
    if type(value) in (list, dict, set, collections.OrderedDict, collections.defaultdict):
        return value if len(value) <= _LARGEST else None
    is_instance = not issubclass(type(value), DEFINITIONS) and not is_standard(
        type(value).__module__
    )
    return object.__getattribute__(value, "__dict__") if is_instance and own_dict(value) else None


def _plain_type(container: Any) -> Any:
    if not issubclass(type(container), _CONTAINERS):
        return None
    if isinstance(container, _MAPPINGS):
        return dict
    return list if isinstance(container, _SEQUENCES) else set


def _entries(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, _MAPPINGS) else container)


def _identity(container: Any, entry: Any) -> Any:
    return (id(entry[0]), id(entry[1])) if isinstance(container, _MAPPINGS) else id(entry)


def _add(container: Any, entries: list[Any]) -> None:
    if isinstance(container, _MAPPINGS):
        for key, value in entries:
            container[key] = value
        return
    present = set(map(id, container))
    for entry in entries:
        if id(entry) not in present:
            (container.append if isinstance(container, _SEQUENCES) else container.add)(entry)


def _remove(container: Any, entries: list[Any]) -> None:
    for entry in entries:
        if isinstance(container, _MAPPINGS):
            del container[entry[0]]
        elif isinstance(container, _SEQUENCES):
            del container[list(map(id, container)).index(id(entry))]
        else:
            container.discard(entry)
