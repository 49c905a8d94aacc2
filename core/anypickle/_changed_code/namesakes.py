"""When the loader's own definition stands in for one of the same name that travels by value.

In a checkpoint any namesake does, since the fields are then matched by name. In any other payload
it must be the same code.
"""

from typing import Any, TypeAlias

from .._forks import delaying_forks
from .._hooks.once import RunOnce
from .._renames import is_renamed
from ..introspection import MAIN_NAMES, attribute_at, is_importable
from .options import code_options

#: A module, a qualified name, the digest that the code must have or None, and the loader's notes.
Claim: TypeAlias = tuple[str, str, bytes | None, dict[Any, Any]]


def namesake_claim(definition: Any, once: RunOnce) -> Claim | None:
    """Return the arguments for `find_namesake`, or None if the loader is to make a copy."""
    purpose = once.destination.purpose
    is_wanted = purpose == "checkpoint" or (purpose == "payload" and isinstance(definition, type))
    if not (is_wanted and is_importable(definition)):
        return None
    module = "__main__" if definition.__module__ in MAIN_NAMES else definition.__module__
    if purpose == "checkpoint":
        return module, definition.__qualname__, None, {}
    own_notes, loaders_notes = once.call(namesake_claim, None, lambda _: ({}, {}))
    digest = _code_digest(definition, own_notes)
    return None if digest is None else (module, definition.__qualname__, digest, loaders_notes)


def find_namesake(module: str, qualname: str, digest: bytes | None, notes: dict[Any, Any]) -> Any:
    """Return this process's definition that is to stand in, or None. No module is imported."""
    options, own = code_options.get(), attribute_at(module, qualname)
    if getattr(own, "__qualname__", None) is None or is_renamed(module, qualname):
        return None
    if options is not None and options.definitions == "stored":
        return None
    if digest is None:
        return None if options is None else own
    return own if isinstance(own, type) and _code_digest(own, notes) == digest else None


def uses_namesakes() -> bool:
    """Return whether the running load prefers this process's definitions to the stored ones."""
    options = code_options.get()
    return options is not None and options.definitions == "own"


def _code_digest(cls: type, notes: dict[Any, Any]) -> bytes | None:
    with delaying_forks():
        from .._fingerprint.same_code import code_digest  # which only classes by value need

    return code_digest(cls, notes)
