"""Where a module comes from: the running program, Python itself, an installer, or a project."""

import functools
import os
import re
import sys
from types import ModuleType
from typing import Any, Literal, TypeAlias

from .._forks import delaying_forks

#: A module, its name, or its globals.
AnyModule: TypeAlias = ModuleType | str | dict[str, Any] | None

#: multiprocessing imports the parent's script under the second name.
MAIN_NAMES = ("__main__", "__mp_main__")

INSTALL_FOLDERS = ("site-packages", "dist-packages")
_STANDARD_FOLDERS = (
    os.path.dirname(getattr(functools, "__file__", os.devnull)),
    os.path.join(sys.base_exec_prefix, sys.platlibdir),
    os.path.join(sys.base_prefix, "DLLs"),
)


def origin(module: AnyModule) -> Literal["main", "stdlib", "installed", "local"]:
    """Return where a module comes from. It may be given as itself, its name or its globals.

    A module is "installed" if a distribution lists its file, which an editable one does not.
    """
    if name_and_file(module)[0] in MAIN_NAMES:
        return "main"
    if is_standard(module):
        return "stdlib"
    return "installed" if installation_of(module) else "local"


def is_standard(module: AnyModule) -> bool:
    """Return whether `origin(module)` is "stdlib", without reading any distribution's files."""
    if type(module) is str and module.partition(".")[0] not in sys.stdlib_module_names:
        return False
    name, file = name_and_file(module)
    if name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    # A project's own `test` or `code` package has a standard name and is not standard.
    return file is None or _is_standard_file(file)


def is_from_main(obj: Any) -> bool:
    """Return whether a function or class was defined in the running script or notebook."""
    return module_name_of(obj, getattr(obj, "__qualname__", "")) in MAIN_NAMES


def module_name_of(obj: Any, name: str) -> object:
    """Return the module in which pickle looks for `obj`. It searches if `obj` does not say."""
    if (module_name := getattr(obj, "__module__", None)) is not None:
        return module_name
    top, *rest = name.split(".")
    for module_name, module in list(sys.modules.items()):
        found = namespace_of(module).get(top)
        found = functools.reduce(lambda owner, part: getattr(owner, part, None), rest, found)
        if found is obj and module_name not in MAIN_NAMES:
            return module_name
    return "__main__"


def namespace_of(module: object) -> dict[str, Any]:
    """Return a module's globals. Unlike `vars`, this does not set off a lazily loaded module."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def name_and_file(module: AnyModule) -> tuple[str, str | None]:
    """Return a module's name and file. One that compiled code made has its package's file."""
    if type(module) is str:
        name, namespace = module, namespace_of(sys.modules.get(module))
    else:
        namespace = module if isinstance(module, dict) else namespace_of(module)
        name = namespace["__name__"] if type(namespace.get("__name__")) is str else ""
    if type(file := namespace.get("__file__")) is str:
        return name, file
    is_imported = namespace is namespace_of(sys.modules.get(name)) or type(module) is str
    if "__path__" in namespace or not is_imported:  # a namespace package, or globals for `exec`
        return name, ""
    return name_and_file(name.rpartition(".")[0]) if "." in name else (name, None)


@functools.lru_cache(maxsize=1024)
def _is_standard_file(file: str) -> bool:
    is_installed = any(part in INSTALL_FOLDERS for part in file.split(os.sep))
    return file.startswith(_STANDARD_FOLDERS) and not is_installed


def installation_of(module: AnyModule) -> str | None:
    """Return the metadata folder of the distribution that installed a module, if any did."""
    name, file = name_and_file(module)
    return _installation_at(file, name.count(".")) if file else None


@functools.lru_cache(maxsize=8192)
def _installation_at(file: str, depth: int) -> str | None:
    parts = os.path.normpath(file).split(os.sep)
    # A library may give its modules other names than their files have.
    by_name = len(parts) - 1 - depth - parts[-1].startswith("__init__.")
    by_folder = [at + 1 for at, part in enumerate(parts) if part in INSTALL_FOLDERS][-1:]
    for end in filter(lambda end: end > 0, [by_name, *by_folder]):
        if found := _installer_of(os.sep.join(parts[:end]), "/".join(parts[end:])):
            return found
    return None


def _installer_of(folder: str, relative: str) -> str | None:
    top = normalized(relative.partition("/")[0].partition(".")[0])
    kinds = (".dist-info", ".egg-info") if folder.endswith(INSTALL_FOLDERS) else (".dist-info",)
    try:
        names = [name for name in os.listdir(folder) if name.endswith(kinds)]
    except OSError:  # as in a zip file
        return None
    for name in sorted(names, key=lambda name: (normalized(name.partition("-")[0]) != top, name)):
        files = installed_files(info := os.path.join(folder, name))
        if relative in files or f"{top}/" in files:
            return info
    return None


@functools.lru_cache(maxsize=1024)
def installed_files(info: str) -> dict[str, str]:
    """Map each file of a distribution to its record. Debian's packages list only top folders."""
    if record := distribution_at(info).read_text("RECORD"):
        return {line.rsplit(",", 2)[0].strip('"'): line for line in record.splitlines()}
    folder, name = os.path.split(info)
    tops = distribution_at(info).read_text("top_level.txt") or re.split(r"-|\.\w+-info", name)[0]
    return {f"{normalized(top)}/": "" for top in tops.split() if folder.endswith(INSTALL_FOLDERS)}


@delaying_forks()
def distribution_at(info: str) -> Any:
    import importlib.metadata  # which takes long, and most programs do not need

    return importlib.metadata.Distribution.at(info)


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
