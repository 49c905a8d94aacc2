"""Strings that a library compares by identity, such as `argparse.SUPPRESS`. A copy is not them.

Only the libraries that a payload refers to are searched, or an import could change a dump.
"""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ._pickler import AutoPickler

#: The exception: it is the standard library's, and is often passed around in plain dicts.
SUPPRESS = b"==SUPPRESS=="
# The pickler hands over a longer text or buffer by itself, and not in a frame of opcodes.
_LONGEST_FRAME = 1 << 18


def marker_texts_in(pickler: AutoPickler, chunks: Sequence[Any]) -> list[tuple[str, Call]]:
    """Those that the pickler has just written as ordinary strings, each with its stand-in."""
    state = pickler.state
    texts: list[tuple[str, str, str]] = []
    if state is not None:
        if state.codes:  # only code can make a marker of a text there
            state.libraries.update(pickler.libraries)
        texts = _import_search()(state) if state.libraries else []
    if type(text := getattr(sys.modules.get("argparse"), "SUPPRESS", None)) is str:
        texts.append((text, "argparse", "SUPPRESS"))
    found = {}
    for each in texts:
        encoded = each[0].encode(errors="surrogatepass")
        for chunk in chunks:
            if type(chunk) is bytes and len(chunk) < _LONGEST_FRAME and chunk.rfind(encoded) >= 0:
                found[id(each[0])] = each
    # Copying the memo takes long, so it comes last.
    if not found or not (keys := found.keys() & pickler.memo.copy()):
        return []
    with toolkit.delaying_forks():
        from .rebuild import marker_text

    return [(each[0], Call(marker_text, *each)) for each in sorted(found[key] for key in keys)]


@functools.cache
def _import_search() -> Any:
    from ._repairs.data.markers import marker_texts  # imported already, as there is a state

    return marker_texts
