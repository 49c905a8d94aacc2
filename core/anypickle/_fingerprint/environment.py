"""The environment variables that the user's code names."""

import os
import re
from types import CodeType, FunctionType
from typing import Any

from ..introspection import mentions, reachable, variables_of
from .findings import findings

_READING_NAMES = {"environ", "environb", "getenv", "getenvb", "expandvars"}
_EXPANDED = re.compile(r"[$%]\{?(\w+)")
_LONGEST_TEXT, _MOST_NAMES = 1000, 100


def environment_of(function: FunctionType) -> dict[str, Any]:
    """Return by step the variables that are set, and whose names are among a function's texts.

    One function may read a variable that another names. So once any code reads the environment,
    the texts of all functions count.
    """
    found, mentioned = findings.get(), mentions(function.__code__)
    if not found.looks_outside:
        return {}
    values = [each.value for each in variables_of(function)]
    if not found.reads_environment:
        is_named = not _READING_NAMES.isdisjoint([*mentioned.attributes, *mentioned.globals])
        if not (is_named or any(each is os.environ or each is os.getenv for each in values)):
            return {}
        found.reads_environment = found.is_outdated = True
    held = reachable([function.__code__, *values], _parts_with_names)
    texts = [os.fsdecode(t) for t in held if type(t) in (str, bytes) and len(t) < _LONGEST_TEXT]
    names = {name for text in texts for name in (text, *_EXPANDED.findall(text))}
    return {f".<environ {name}>": os.environ[name] for name in sorted(names & {*os.environ})}


def _parts_with_names(obj: Any) -> Any:
    if type(obj) is CodeType:
        return obj.co_consts
    return obj if type(obj) in (tuple, list, set, frozenset) and len(obj) <= _MOST_NAMES else ()
