"""Finding cycles that pass through a set or a dict's keys, without running the objects' code."""

import gc
import weakref
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from ..._live_graph import Travels, parts_of


def hashes_by_state(kind: type) -> bool:
    return isinstance(kind.__hash__, FunctionType)


def _parts(objects: list[Any], travels: Travels) -> Iterator[Any]:
    return filter(gc.is_tracked, parts_of(objects, travels))


def _fragile_keys(container: Any) -> list[Any]:
    """The keys whose hash may need a state that has not been loaded yet."""
    kind = type(container)
    if issubclass(kind, dict):
        keys: Iterable[Any] = dict.keys(container)
    elif issubclass(kind, set | frozenset):
        keys = (set if issubclass(kind, set) else frozenset).__iter__(container)
    else:
        return []
    return [key for key in filter(gc.is_tracked, keys) if _is_fragile(key)]


def _is_fragile(key: Any) -> bool:
    if hashes_by_state(type(key)):
        return True
    is_compound = issubclass(type(key), tuple | frozenset | weakref.ref)
    return is_compound and any(map(_is_fragile, _parts([key], bool)))


class Cycle:
    """A strongly connected part of the graph, with a key that leads back to its own container."""

    def __init__(self, members: dict[int, Any], containers: set[int]) -> None:
        self.members, self.containers = members, containers


class Cycles:
    """The cycles of one dump. Each object is looked at once, however many questions are asked."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self._order: dict[int, int] = {}
        self._of: dict[int, Cycle] = {}

    def known(self, obj: Any) -> Cycle | None:
        return self._of.get(id(obj))

    def around(self, obj: Any, root: Any, travels: Travels) -> Cycle | None:
        if id(obj) not in self._seen:
            # From the root too: one wide search is much cheaper than one for each object.
            for key in self._find_keys([root, obj], travels):
                if id(key) not in self._order:
                    self._find_components(key, travels)
        return self.known(obj)

    def _find_keys(self, level: Iterable[Any], travels: Travels) -> list[Any]:
        keys, seen = [], self._seen
        while fresh := {id(obj): obj for obj in level if id(obj) not in seen}:
            seen.update(fresh)
            kinds = set(map(type, fresh.values()))
            hashed = {kind for kind in kinds if issubclass(kind, dict | set | frozenset)}
            opened = list(fresh.values())
            for obj in opened:
                if type(obj) in hashed:
                    keys += _fragile_keys(obj)
            level = _parts(opened, travels)
        return keys

    def _find_components(self, start: Any, travels: Travels) -> None:
        """Tarjan's algorithm, without recursion."""
        order, stack, lowest = self._order, [start], {id(start): len(self._order)}
        order[id(start)] = len(order)
        path = [(start, _parts([start], travels))]
        while path:
            obj, parts = path[-1]
            for part in parts:
                if id(part) in lowest:
                    lowest[id(obj)] = min(lowest[id(obj)], order[id(part)])
                elif id(part) not in order:
                    order[id(part)] = lowest[id(part)] = len(order)
                    self._seen.setdefault(id(part), part)
                    stack.append(part)
                    path.append((part, _parts([part], travels)))
                    break
            else:
                path.pop()
                if lowest[id(obj)] < order[id(obj)]:
                    lowest[id(path[-1][0])] = min(lowest[id(path[-1][0])], lowest[id(obj)])
                    continue
                members: dict[int, Any] = {}
                while id(obj) not in members:
                    member = stack.pop()
                    members[id(member)] = member
                    del lowest[id(member)]
                if len(members) > 1 or hashes_by_state(type(obj)):
                    self._record(members)

    def _record(self, members: dict[int, Any]) -> None:
        containers = {
            key
            for key, member in members.items()
            if any(id(fragile) in members for fragile in _fragile_keys(member))
        }
        if containers:
            self._of.update(dict.fromkeys(members, Cycle(members, containers)))
