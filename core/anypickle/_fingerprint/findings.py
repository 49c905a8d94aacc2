"""What a walk over an object learns on its way, and which may outdate what it has encoded."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

Result = TypeVar("Result")


class Findings:
    #: Some code asks for `__subclasses__`, and may be handed any class.
    lists_subclasses = False
    #: Some code reads the environment, and may be handed any variable's name.
    reads_environment = False
    #: One of those has just been found, or a module has been imported, which can change anything.
    is_outdated = False
    #: Whether the walk may import the user's modules, and look at files and the environment.
    looks_outside = True


findings: ContextVar[Findings] = ContextVar("anypickle.fingerprint")


def settled(walk: Callable[[], Result]) -> Result:
    """The result of the first walk that nothing has outdated."""
    token = findings.set(found := Findings())
    try:
        while True:
            result = walk()
            if not found.is_outdated:
                return result
            found.is_outdated = False
    finally:
        findings.reset(token)
