"""The facts about a dump that the search for its culprits needs. Only a failure imports that."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from .._backends.backend import Backend
from .._backends.driver import Driver
from .._backends.payload import DEFAULT_PROTOCOL
from .._hooks.once import RunOnce

#: How paths begin. Several names are for the items of a list.
Roots = str | tuple[str, ...]


class DumpContext(NamedTuple):
    """How one dump was made, and what its error should call the object."""

    protocol: int = DEFAULT_PROTOCOL
    #: For the message's first line. By default, the object's type.
    what: str | None = None
    roots: Roots = "obj"
    #: The ids of the objects that someone else's pickler has written.
    borrowed: Collection[int] = ()
    #: Gives the driver that writes for a link.
    driver_for: Callable[[Backend], Driver] = Driver
    #: Whether a persistent id stands for an object.
    is_elsewhere: Callable[[Any], bool] | None = None
    #: Whether an error is the caller's own, which is passed on as it is.
    is_callers: Callable[[Exception], bool] = lambda error: False
    #: What the objects' code gave earlier attempts at the same dump, if there were any.
    once: RunOnce | None = None
