"""Whose a module is: the standard library's, an installed library's, or else the user's own."""

import functools
import importlib.util
import os
import re
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, TypeAlias

from xxhash import xxh3_128_hexdigest

from .._base.forks import delaying_forks
from .._base.parts import own_dict

#: What stands for a library's code, such as its name and version. None is for the user's.
Release: TypeAlias = tuple[str, ...] | None

_STANDARD = ("standard library",)
_STANDARD_FOLDERS = tuple(
    {sysconfig.get_path("stdlib"), os.path.dirname(getattr(functools, "__file__", os.devnull))}
    | {os.path.join(sys.base_exec_prefix, sys.platlibdir), os.path.join(sys.base_prefix, "DLLs")}
)
_INSTALL_FOLDERS = ("site-packages", "dist-packages")


def release_of(module_name: object) -> Release:
    """Of a module that has been imported, or that compiled code claims to be in."""
    if type(module_name) is not str or module_name in ("__main__", "__mp_main__"):
        return None
    module = sys.modules.get(module_name)
    if module is None and "." in module_name:
        return release_of(module_name.rpartition(".")[0])
    return None if module is None else release_of_globals(own_dict(module))


def release_of_globals(namespace: dict[str, Any]) -> Release:
    name, path = namespace.get("__name__"), namespace.get("__file__")
    if type(name) is not str or name in ("__main__", "__mp_main__"):
        return None
    if type(path) is str:
        return _release_at(path, name)
    if getattr(namespace.get("__spec__"), "origin", None) in ("built-in", "frozen"):
        return _STANDARD
    # A compiled library may make submodules that have no file.
    return release_of(name.rpartition(".")[0]) if "__path__" not in namespace else None


def release_without_importing(module_name: str) -> tuple[Release, bool]:
    """And whether there is such a module. Only namespace packages are imported on the way."""
    parts = module_name.split(".")
    for name in (".".join(parts[: end + 1]) for end in range(len(parts))):
        if name in sys.modules:
            release, is_namespace = (
                release_of(name),
                not own_dict(sys.modules[name]).get("__file__"),
            )
        elif (spec := importlib.util.find_spec(name)) is None:
            return None, False
        else:
            path = spec.origin if spec.has_location else None
            release = release_of_globals({"__name__": name, "__file__": path, "__spec__": spec})
            is_namespace = path is None
        if release or not is_namespace:
            return release, True
    return None, True


@functools.lru_cache(maxsize=8192)
def _release_at(path: str, module_name: str) -> Release:
    file, top = Path(path), module_name.partition(".")[0]
    if top in ("anypickle", "anypickle_plugins"):  # however it was installed
        return "anypickle", sys.modules["anypickle"].__version__
    is_installed = any(part in _INSTALL_FOLDERS for part in file.parts)
    if top in sys.stdlib_module_names and path.startswith(_STANDARD_FOLDERS) and not is_installed:
        return _STANDARD
    # A library may give its modules other names than their files have.
    depth = module_name.count(".") + (file.stem == "__init__")
    folders = [each for each in file.parents if each.name in _INSTALL_FOLDERS][:1]
    for folder in [*file.parents[depth : depth + 1], *folders]:
        if release := _owner_of(folder, file.relative_to(folder).as_posix()):
            return release
    if path.endswith(tuple(EXTENSION_SUFFIXES)):  # the user's own, which cannot be looked into
        return "compiled", xxh3_128_hexdigest(file.read_bytes())
    return None


def _owner_of(folder: Path, relative: str) -> Release:
    """The distribution that installed a file. An editable one installs none of its source."""
    top = _normalized(relative.partition("/")[0].partition(".")[0])
    kinds = (".dist-info", ".egg-info") if folder.name in _INSTALL_FOLDERS else (".dist-info",)
    try:
        names = [name for name in os.listdir(folder) if name.endswith(kinds)]
    except OSError:  # as in a zip file
        return None
    for name in sorted(names, key=lambda name: (_normalized(name.partition("-")[0]) != top, name)):
        files = _files_of(folder / name)
        if relative in files or f"{top}/" in files:
            return _release_in(folder / name)
    return None


@functools.lru_cache(maxsize=1024)
def _files_of(info: Path) -> dict[str, str]:
    """Each with its hash. Debian's packages list only their top folders."""
    if record := _distribution(info).read_text("RECORD"):
        return {line.rsplit(",", 2)[0].strip('"'): line for line in record.splitlines()}
    tops = _distribution(info).read_text("top_level.txt") or info.stem.partition("-")[0]
    is_system = info.parent.name in _INSTALL_FOLDERS
    return {f"{_normalized(top)}/": "" for top in tops.split() if is_system}


@functools.lru_cache(maxsize=1024)
def _release_in(info: Path) -> tuple[str, ...]:
    distribution = _distribution(info)
    release = _normalized(distribution.metadata["Name"] or ""), distribution.version
    if distribution.read_text("direct_url.json") is None:
        return release
    # One that came from a folder or a repository often changes and keeps its version.
    sources = sorted(line for path, line in _files_of(info).items() if path.endswith(".py"))
    return *release, xxh3_128_hexdigest("".join(sources).encode())


def _distribution(info: Path) -> Any:
    with delaying_forks():
        import importlib.metadata  # which takes long, and plain data does not need

    return importlib.metadata.Distribution.at(info)


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
