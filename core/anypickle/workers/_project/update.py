"""What a call tells a worker about the caller's own modules."""

from typing import NamedTuple

from ...introspection._sources import Source
from .reach import Place


class Wanted(NamedTuple):
    """The version of one module that a call needs."""

    name: str
    version: bytes
    #: Whether the caller has reloaded it, so that a worker's copy may well be older than its file.
    was_reloaded: bool


class Update(NamedTuple):
    #: Each comes after those that it imports.
    modules: tuple[Wanted, ...]
    #: The variables that the caller has changed, each with a version and a payload of its value.
    variables: dict[Place, tuple[bytes, bytes]]
    #: Tells one caller's variables from another's.
    caller: bytes
    #: For a worker that lacks a version: the sources, or on one machine the file that has them.
    sources: tuple[Source, ...] | str


class NeedsSources(Exception):
    """A worker's answer to a call of which nothing has run, and which is to be sent again."""
