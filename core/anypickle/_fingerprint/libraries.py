"""What stands for a library's code in a fingerprint: its distribution's name and version."""

import functools
import importlib.util
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, TypeAlias

from xxhash import xxh3_128_hexdigest

from ..introspection import is_standard, own_dict
from ..introspection._origin import (
    MAIN_NAMES,
    distribution_at,
    installation_of,
    installed_files,
    name_and_file,
    normalized,
)

#: What stands for a library's code, such as its name and version. None is for the user's.
Release: TypeAlias = tuple[str, ...] | None

_STANDARD = ("standard library",)


def release_of(module: Any) -> Release:
    """Return the release of a module, given by its name or its globals."""
    name, file = name_and_file(module)
    return _STANDARD if is_standard(module) else _release_at(name, file) if file else None


def release_without_importing(module_name: str) -> tuple[Release, bool]:
    """Return a module's release, and whether it exists. Only namespace packages are imported."""
    parts = module_name.split(".")
    for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
        if name in sys.modules:
            release, file = release_of(name), own_dict(sys.modules[name]).get("__file__")
        elif (spec := importlib.util.find_spec(name)) is None:
            return None, False
        else:
            file = spec.origin if spec.has_location else None
            release = release_of({"__name__": name, "__file__": file})
            release = _STANDARD if spec.origin in ("built-in", "frozen") else release
        if release or file:
            return release, True
    return None, True


@functools.lru_cache(maxsize=8192)
def _release_at(name: str, file: str) -> Release:
    if name in MAIN_NAMES:
        return None
    if name.partition(".")[0] in ("anypickle", "anypickle_plugins"):  # however it was installed
        return "anypickle", sys.modules["anypickle"].__version__
    if info := installation_of({"__name__": name, "__file__": file}):
        return _release_in(info)
    if file.endswith(tuple(EXTENSION_SUFFIXES)):  # the user's own, which cannot be looked into
        return "compiled", xxh3_128_hexdigest(Path(file).read_bytes())
    return None


@functools.lru_cache(maxsize=1024)
def _release_in(info: str) -> tuple[str, ...]:
    distribution = distribution_at(info)
    release = normalized(distribution.metadata["Name"] or ""), distribution.version
    if distribution.read_text("direct_url.json") is None:
        return release
    # One that came from a folder or a repository often changes and keeps its version.
    sources = sorted(line for path, line in installed_files(info).items() if path.endswith(".py"))
    return *release, xxh3_128_hexdigest("".join(sources).encode())
