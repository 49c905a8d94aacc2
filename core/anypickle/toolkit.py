"""Helpers for plugin authors who write a `Pickler` of their own."""

from ._allow import check_changeable, find_allowed
from ._by_value import is_marked, module_contents
from ._naming import (
    globals_used,
    is_found_by_name,
    is_from_main,
    is_importable,
    main_is_interactive,
)
from ._rebuild import set_state
from ._stand_ins import Call, Later
from ._state import state_reducer

__all__ = [
    "Call",
    "Later",
    "check_changeable",
    "find_allowed",
    "globals_used",
    "is_found_by_name",
    "is_from_main",
    "is_importable",
    "is_marked",
    "main_is_interactive",
    "module_contents",
    "set_state",
    "state_reducer",
]
