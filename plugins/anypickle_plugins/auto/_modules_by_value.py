"""Which modules' code travels by value although it has a name."""

import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

from anypickle import toolkit
from anypickle.introspection import is_own_module, is_reachable_module


def is_sent_whole(definition: Any, registered: Collection[str], project: str | None) -> bool:
    """Return whether a module or definition is marked, or no other process could import it.

    `project` is the backend's option of that name.
    """
    if toolkit.is_marked(definition, registered):
        return True
    is_module = issubclass(type(definition), ModuleType)
    name = getattr(definition, "__name__" if is_module else "__module__", None)
    if type(name) is not str or name not in sys.modules:
        return False
    is_wanted = not is_reachable_module(name) or (project == "value" and is_own_module(name))
    return is_wanted and toolkit.is_marked(definition, [name])  # which compiled code cannot be
