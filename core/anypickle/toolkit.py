"""Helpers for plugin authors who write a `Pickler` of their own."""

from ._naming import (
    globals_used,
    is_found_by_name,
    is_from_main,
    is_importable,
    main_is_interactive,
)
from ._state import state_reducer

__all__ = [
    "globals_used",
    "is_found_by_name",
    "is_from_main",
    "is_importable",
    "main_is_interactive",
    "state_reducer",
]
