"""`save_session` and `load_session`: a notebook's variables, functions, classes and imports."""

import sys
import warnings
from types import ModuleType
from typing import Any

from .. import Backend, DumpError
from .._changed_code.options import Definitions, Migrate
from .._credentials import is_credential
from .._hooks.once import Destination, RunOnce
from .._renames import Rename
from .._stand_ins import Call
from .._switch.selection import readers_for
from ..introspection._functions import is_history_name, is_import_systems_name
from . import rebuild
from ._container.keys import Key, Keys
from ._container.progress import Progress
from ._load import Loader, checked_code_options
from ._places import PathOrFile, StorageOptions, place_of
from ._save import Compress, Serialized, serialized, warn_of_bytecode, write_checkpoint


def save_session(
    path: PathOrFile,
    namespace: dict[str, Any] | None = None,
    *,
    metadata: Any = None,
    compress: Compress = None,
    progress: Progress = None,
    key: Key = None,
    storage_options: StorageOptions = None,
) -> dict[str, str]:
    """Save the variables in `namespace`, by default those of the notebook or script.

    Return the reason for each name that was left out, of which it also warns. The other options
    are those of `save`.
    """
    session, place = (
        _Session(_checked(namespace), Keys.given_as(key)),
        place_of(path, storage_options),
    )
    options = "auto(main=value)", metadata, compress, progress, key
    if write_checkpoint(session.variables, place, *options, session.serialize):
        warn_of_bytecode(place)
    if session.skipped:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in session.skipped.items())
        warnings.warn(f"{place.name} was saved without these:{reasons}", UserWarning, stacklevel=2)
    return session.skipped


def load_session(
    path: PathOrFile,
    namespace: dict[str, Any] | None = None,
    *,
    mmap: bool = False,
    progress: Progress = None,
    rename: Rename | None = None,
    migrate: Migrate | None = None,
    definitions: Definitions = "stored",
    map_location: Any = None,
    key: Key = None,
    storage_options: StorageOptions = None,
) -> None:
    """Bind a saved session's names in `namespace`, by default that of the notebook or script.

    The session's functions get `namespace` as their globals. If loading fails, no name changes.
    The other options are those of `load`, but by default the session's definitions win.
    """
    namespace = _checked(namespace)
    code = checked_code_options(migrate, definitions)._replace(session=namespace)
    if namespace is not _checked(None):  # the namesakes in `__main__` have other globals
        code = code._replace(definitions="stored")
    loader = Loader(readers_for(None), mmap, True, progress, "ASCII", Keys.given_as(key), code)
    before = dict(namespace)
    try:
        namespace.update(loader.load(place_of(path, storage_options), rename, map_location))
    except BaseException:
        for name in namespace.keys() - before.keys():
            del namespace[name]
        namespace.update(before)
        raise


def _checked(namespace: Any) -> dict[str, Any]:
    if namespace is not None and type(namespace) is not dict:
        kind = type(namespace).__name__
        raise TypeError(f"namespace is a dict, such as globals() or vars(module), not a {kind}")
    return vars(sys.modules["__main__"]) if namespace is None else namespace


class _Session:
    """The user's variables in a namespace, parted into those that can be saved and the rest."""

    def __init__(self, namespace: dict[str, Any], keys: Keys | None) -> None:
        self._namespace, self._keys, self._once = namespace, keys, RunOnce()
        self.variables = _users_variables(namespace)
        self.skipped: dict[str, str] = {}
        for name, value in list(self.variables.items()):
            if is_credential(name, value):
                self._skip(name, "it looks like a credential")
            elif value is namespace:
                self._skip(name, "it is the namespace itself")

    def serialize(self, variables: dict[str, Any], backend: Backend) -> Serialized:
        def attempt() -> Serialized:
            destination = Destination("checkpoint", self._namespace, variables)
            root = Call(rebuild.session, variables, _submodules_under(variables))
            return self._serialized(root, backend, destination)

        try:
            return attempt()
        except DumpError:
            self._skip_culprits(list(variables), backend)
        return attempt()

    def _serialized(
        self, obj: Any, backend: Backend, destination: Destination, root: str = "obj"
    ) -> Serialized:
        sections, manifest = serialized(obj, backend, destination, self._once, root)
        if self._keys is not None:
            self._keys.check_absent(sections[0])
        return sections, manifest

    def _skip_culprits(self, names: list[str], backend: Backend) -> None:
        """Try halves, so that what many variables share is not written once for each."""
        values = [self.variables[name] for name in names]
        # Functions take no globals here, so one that only uses a culprit is not a culprit.
        destination = Destination("checkpoint", self._namespace)
        try:
            self._serialized(values if names[1:] else values[0], backend, destination, names[0])
        except DumpError as error:
            if len(names) == 1:
                self._skip(names[0], str(error).splitlines()[:2][-1].strip())
                return
            for half in names[: len(names) // 2], names[len(names) // 2 :]:
                self._skip_culprits(half, backend)

    def _skip(self, name: str, reason: str) -> None:
        del self.variables[name]
        self.skipped[name] = reason.removeprefix(f"{name}: ")


def _users_variables(namespace: dict[str, Any]) -> dict[str, Any]:
    shell = getattr(namespace.get("get_ipython"), "__self__", None)
    of_shell = getattr(shell, "user_ns_hidden", {})
    return {
        name: value
        for name, value in list(namespace.items())
        if type(name) is str and name != "__doc__" and not is_import_systems_name(name)
        if of_shell.get(name, of_shell) is not value
        if not ("_ih" in namespace and is_history_name(name))
    }


def _submodules_under(variables: dict[str, Any]) -> list[str]:
    """Return the imported submodules of the packages. `import a.b` binds only the name `a`."""
    packages = (each for each in variables.values() if issubclass(type(each), ModuleType))
    prefixes = tuple(f"{package.__name__}." for package in packages)
    return [name for name in list(sys.modules) if name.startswith(prefixes) and "._" not in name]
