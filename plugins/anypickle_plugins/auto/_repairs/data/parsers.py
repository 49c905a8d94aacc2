"""argparse's parsers and actions, which compare their fields with `SUPPRESS` by identity."""

import sys
from typing import Any

from anypickle.toolkit import Call

from ... import rebuild
from ..._private_apis import PARSER_BASES, PARSER_CACHE


def is_argparses(kind: type) -> bool:
    return any(b.__module__ == "argparse" and b.__name__ in PARSER_BASES for b in kind.__mro__)


def with_receivers_suppress(state: Any) -> Any:
    """Return the state of a parser or an action, with a stand-in wherever it has `SUPPRESS`."""
    if type(state) is not dict:
        return state
    text = sys.modules["argparse"].SUPPRESS
    stand_in = Call(rebuild.marker_text, text, "argparse", "SUPPRESS")
    state = {name: stand_in if value is text else value for name, value in state.items()}
    return state | {PARSER_CACHE: None} if PARSER_CACHE in state else state
