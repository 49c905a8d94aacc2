"""The distributions that a checkpoint needs, and how this process's differ from them."""

import functools
import importlib.util
import sys

from ... import LoadError
from ..._io.missing import without_advice
from ...introspection._origin import distribution_at, installation_of
from .._container.manifest import Manifest


def distribution_of(module: str) -> tuple[str, str] | None:
    """Return the name and version of the distribution that has a module. Nothing is imported."""
    top = module.partition(".")[0]
    if module in sys.modules or top in sys.modules or not top:
        info = installation_of(module) or installation_of(top)
    else:
        spec = importlib.util.find_spec(top)
        info = spec and installation_of({"__name__": top, "__file__": spec.origin})  # type: ignore[assignment]
    return _name_and_version(info) if info else None


@functools.lru_cache(maxsize=1024)
def _name_and_version(info: str) -> tuple[str, str] | None:
    metadata = distribution_at(info).metadata
    name, version = metadata.get("Name"), metadata.get("Version")
    return (name, version) if name and version else None


def note_libraries(error: LoadError, manifest: Manifest) -> None:
    """Add to an error of loading which of the checkpoint's libraries are missing or differ."""
    missing, changed = [], []
    for name, then in manifest.requirements.items():
        modules = [module for module, home in manifest.modules.items() if home == name]
        here = next(filter(None, map(distribution_of, modules)), None)
        if here and here != (name, then):
            changed.append(f"{name} {then}, and this process has {' '.join(here)}")
        elif not here and not any(map(_can_be_found, modules)):
            missing.append(f"{name} {then}, which is not installed here. Install it")
    if missing:  # then nothing suggests that any code has moved
        without_advice(error)
    notes = "".join(f"\n  The checkpoint was written with {each}." for each in missing + changed)
    error.args = (f"{error}{notes}",)


def _can_be_found(module: str) -> bool:
    top = module.partition(".")[0]
    spec = None if top in sys.modules else importlib.util.find_spec(top)
    # A namespace package is there for the sake of other distributions too.
    return bool(getattr(sys.modules.get(top), "__file__", None) or (spec and spec.origin))
