"""The classes of the caller's `__main__`, which go home as a reference.

Backends differ in whether they know a class again, and none knows one that a fork inherited. By
value, a class would also take the worker's globals along with each result.
"""

import weakref
from typing import Any

from .._loan import Reducer
from .._naming import is_from_main, is_importable
from ._parcel import Packer

#: By id, which is a class's ticket. They are held for good, so that no id is used again.
_sent: dict[int, type] = {}


def issue_ticket(cls: type) -> int | None:
    if id(cls) not in _sent and not (is_from_main(cls) and is_importable(cls)):
        return None
    _sent[id(cls)] = cls
    return id(cls)


def redeem(ticket: int) -> type:
    return _sent[ticket]


class Tickets:
    """A worker's record of the classes that are its caller's."""

    def __init__(self) -> None:
        # By id, since a metaclass can make a class unhashable.
        self._tickets: dict[int, tuple[weakref.ref[type], int]] = {}

    def add(self, ticket: int, cls: type) -> None:
        tickets, key = self._tickets, id(cls)
        tickets[key] = weakref.ref(cls, lambda _: tickets.pop(key, None)), ticket

    def reduce(self, cls: type) -> Any:
        found = self._tickets.get(id(cls))
        return NotImplemented if found is None else (redeem, (found[1],))


class HomewardPacker(Packer):
    def __init__(self, tickets: Tickets, *, is_remote: bool, engine_shares: bool) -> None:
        super().__init__(is_remote=is_remote, engine_shares=engine_shares)
        self._tickets = tickets

    def reducer_for(self, kind: type) -> Reducer | None:
        return self._tickets.reduce if issubclass(kind, type) else super().reducer_for(kind)
