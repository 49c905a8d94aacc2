"""Walking over the objects in a dump as they are in memory, without running their code."""

import gc
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType
from typing import Any, TypeAlias

from anypickle.introspection import SCALARS, globals_used

#: Whether a function or class goes by value, and so takes along what it holds.
Travels: TypeAlias = Callable[[Any], bool]

# The collector's view of these is too narrow, or leads on to the rest of the program.
_INDIRECT = (FunctionType, type, ModuleType, FrameType, weakref.ref)


def parts_of(objects: list[Any], travels: Travels, methods: bool = False) -> list[Any]:
    """Return what these objects hold. A class's `methods` lead back to it, so they are optional."""
    indirect = {kind for kind in set(map(type, objects)) if issubclass(kind, _INDIRECT)}
    if not indirect:
        return gc.get_referents(*objects)
    parts = gc.get_referents(*(obj for obj in objects if type(obj) not in indirect))
    for obj in (obj for obj in objects if type(obj) in indirect):
        if issubclass(type(obj), weakref.ref):
            parts.append(weakref.ref.__call__(obj))
        elif type(obj) is FunctionType and travels(obj):
            parts += obj.__closure__, obj.__defaults__, obj.__kwdefaults__
            parts += globals_used(obj).values()
        elif issubclass(type(obj), type) and travels(obj):
            parts += (v for v in vars(obj).values() if methods or not hasattr(type(v), "__get__"))
    return parts


def levels(
    roots: Iterable[Any], travels: Travels, is_opened: Callable[[type], bool]
) -> Iterator[list[Any]]:
    """Yield each object under `roots` once, a level at a time, if its type `is_opened`.

    The objects of other types are yielded too, and what they hold is not. Scalars are left out.
    """
    seen: dict[int, Any] = {}
    verdicts: dict[type, bool] = {}
    level = list(roots)
    while fresh := {id(o): o for o in level if type(o) not in SCALARS and id(o) not in seen}:
        seen |= fresh
        yield (level := list(fresh.values()))
        verdicts |= {kind: is_opened(kind) for kind in set(map(type, level)) - verdicts.keys()}
        level = parts_of([obj for obj in level if verdicts[type(obj)]], travels, methods=True)
