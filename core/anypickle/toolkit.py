"""Helpers for plugin authors who write a `Pickler` of their own.

Questions about objects, modules and functions are in `anypickle.introspection`.
"""

from ._allowlist.allow_list import check_changeable, find_allowed
from ._backends.spelling import spelling_of
from ._by_value import is_marked, module_contents
from ._forks import delaying_forks
from ._hooks.once import RunOnce
from ._hooks.router import is_routed
from ._hooks.state import set_state, state_reducer
from ._publishing import publish as _publish
from ._renames import find_renamed, is_renamed
from ._stand_ins import Call, Later

# Stored pickles name these here.
from .introspection import (  # noqa: F401
    globals_used,
    is_found_by_name,
    is_from_main,
    is_importable,
    main_is_interactive,
)

__all__ = [
    "Call",
    "Later",
    "RunOnce",
    "check_changeable",
    "delaying_forks",
    "find_allowed",
    "find_renamed",
    "is_marked",
    "is_renamed",
    "is_routed",
    "module_contents",
    "set_state",
    "spelling_of",
    "state_reducer",
]


_publish(__name__, (globals()[name] for name in __all__ if name != "set_state"))
