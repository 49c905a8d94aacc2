"""`fingerprint`: a cache key of an object's values and of all the user's code that it can run."""

from typing import Any

from xxhash import xxh3_128

from .._publishing import publish
from .findings import settled
from .graph import Graph
from .report import PartsGraph


def fingerprint(obj: Any) -> str:
    """32 hex digits, the same in every process with this Python minor version and these libraries.

    What cannot be fingerprinted is a `DumpError` with its path. It is no cryptographic hash.
    """
    return settled(lambda: _key_of(obj))


def fingerprint_parts(obj: Any) -> dict[str, str]:
    """By path, the digests behind `fingerprint(obj)`. Those that differ say why two keys do."""
    return settled(lambda: PartsGraph(obj).digests())


def _key_of(obj: Any) -> str:
    hasher = xxh3_128()
    for _, encoded in Graph(obj).encodings():
        hasher.update(encoded)
    return hasher.hexdigest()


publish("anypickle", [fingerprint, fingerprint_parts])
