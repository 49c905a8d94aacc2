"""`explain`, which tries a dump and reports on it."""

import functools
from typing import Any

from .._backends.backend import Backend, links_of
from .._backends.driver import Driver
from .._backends.in_force import attempt
from .._backends.payload import DEFAULT_PROTOCOL
from .._diagnosis.inspector import inspector_for
from .._diagnosis.problems import try_dump
from .._diagnosis.report import Report
from .._diagnosis.tree import ObjectTree
from .._hooks.once import RunOnce, once_in_force
from .._publishing import publish
from .._scope import call_with
from .selection import Choice, chosen_or_current


def explain(obj: Any, *, backend: Choice | None = None) -> Report:
    """Report on serializing `obj`: every culprit, the largest parts, and what goes by value.

    It runs the objects' `__getstate__` and `__reduce__`, and loads nothing.
    """
    return call_with(once_in_force, RunOnce(), _report, obj, chosen_or_current(backend))


def _report(obj: Any, chosen: Backend) -> Report:
    for link in links_of(chosen):
        if isinstance(outcome := try_dump(link, obj), int):
            break
    inspect = functools.partial(inspector_for, Driver(link), DEFAULT_PROTOCOL)
    return attempt(link, lambda: Report(ObjectTree(obj, inspect()), link, outcome))


publish("anypickle", [explain])
