"""Helpers for plugin authors who write a `Pickler` of their own."""

from ._allowlist.allow_list import check_changeable, find_allowed
from ._backends.spelling import spelling_of
from ._base.by_value import is_marked, module_contents
from ._base.forks import delaying_forks
from ._base.functions import (
    annotations_of,
    attribute_chains,
    copy_function,
    globals_used,
    instructions,
    names_in,
)
from ._base.guesses import globals_guessed, named_in_hints
from ._base.naming import is_found_by_name, is_from_main, is_importable, main_is_interactive
from ._base.parts import reachable
from ._base.paths import publish as _publish
from ._base.renames import find_renamed, is_renamed
from ._base.stand_ins import Call, Later
from ._base.state import set_state, state_reducer
from ._io.memo import preload_memo

__all__ = [
    "Call",
    "Later",
    "annotations_of",
    "attribute_chains",
    "check_changeable",
    "copy_function",
    "delaying_forks",
    "find_allowed",
    "find_renamed",
    "globals_guessed",
    "globals_used",
    "instructions",
    "is_found_by_name",
    "is_from_main",
    "is_importable",
    "is_marked",
    "is_renamed",
    "main_is_interactive",
    "module_contents",
    "named_in_hints",
    "names_in",
    "preload_memo",
    "reachable",
    "set_state",
    "spelling_of",
    "state_reducer",
]


_publish(__name__, (globals()[name] for name in __all__ if name != "set_state"))
