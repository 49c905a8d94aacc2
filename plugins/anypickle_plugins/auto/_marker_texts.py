"""Strings that a library compares by identity, such as `argparse.SUPPRESS`. A copy is not them.

Only the libraries that a payload refers to are searched, or an import could change a dump.
"""

import functools
import io
import pickle
import sys
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ._pickler import AutoPickler

#: The exception: it is the standard library's, and is often passed around in plain dicts.
SUPPRESS = b"==SUPPRESS=="
# The pickler hands over a longer text or buffer by itself, and not in a frame of opcodes.
_LONGEST_FRAME = 1 << 18

#: A text, with the module and the path under which a library has it.
MarkerText = tuple[str, str, str]


def marker_texts_in(pickler: AutoPickler, chunks: list[Any]) -> list[MarkerText]:
    """Those that the pickler has just written as ordinary strings."""
    state = pickler.state
    texts = _import_search()(state) if state is not None and state.libraries else []
    if type(text := getattr(sys.modules.get("argparse"), "SUPPRESS", None)) is str:
        texts.append((text, "argparse", "SUPPRESS"))
    found = {}
    for each in texts:
        encoded = each[0].encode(errors="surrogatepass")
        for chunk in chunks:
            if type(chunk) is bytes and len(chunk) < _LONGEST_FRAME and chunk.rfind(encoded) >= 0:
                found[id(each[0])] = each
    # Copying the memo takes long, so it comes last.
    return sorted(found[key] for key in found.keys() & pickler.memo.copy()) if found else []


def memo_of(texts: list[MarkerText]) -> tuple[dict[int, tuple[int, Any]], bytes]:
    """A pickler's memo that has these texts, and the opcodes that fill an unpickler's likewise."""
    with toolkit.delaying_forks():
        from .rebuild import marker_text

    memo, file = {}, io.BytesIO()
    for index, each in enumerate(texts):
        memo[id(each[0])] = index, each[0]
        pickler = pickle.Pickler(file, 2)
        pickler.fast = True  # without a memo of its own
        pickler.dump(Call(marker_text, *each))
        file.seek(-len(pickle.STOP), io.SEEK_END)
        file.write(pickle.LONG_BINPUT + index.to_bytes(4, "little") + pickle.POP)
    return memo, file.getvalue()


@functools.cache
def _import_search() -> Any:
    from ._repairs.data.markers import marker_texts  # imported already, as there is a state

    return marker_texts
