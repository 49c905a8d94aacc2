"""dill, kept from changing pickle, losing globals and overwriting files."""

import pickle
import sys
import threading
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

import anypickle

_import_lock = threading.Lock()


class DillBackend(anypickle.PicklerBackend):
    """`recurse`, `byref`, `fmode` and `ignore` are dill's own. `dill.settings` has no say."""

    name = "dill"
    leaves_basics_to_pickle = True
    requires = ("dill",)
    oldest_versions = MappingProxyType(
        {"dill": "0.4.1" if sys.version_info >= (3, 14) else "0.3.8"}
    )
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})

    def __init__(
        self,
        *,
        recurse: bool = True,
        byref: bool = False,
        fmode: int = 0,
        ignore: bool = False,
        overwrite_files: bool = False,
    ) -> None:
        switches = {"recurse": recurse, "byref": byref, "overwrite_files": overwrite_files}
        for option, value in {**switches, "ignore": ignore}.items():
            if not isinstance(value, bool):
                raise TypeError(f"{option} must be True or False, not {value!r}")
        if fmode not in (0, 1, 2):
            raise ValueError(
                f"fmode must be dill's HANDLE_FMODE, CONTENTS_FMODE or FILE_FMODE, not {fmode!r}"
            )
        self.unpickler_class = _import_dill().Unpickler
        self.unpickler_options = {"ignore": ignore}

        from ._pickler import DillPickler

        self.pickler_class = DillPickler
        self.pickler_options = {**switches, "fmode": fmode}

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]]:
        from ._guards import GUARDS

        return GUARDS


def _import_dill() -> Any:
    """Importing dill rewrites the pure-Python pickler's table, which changes `joblib.hash`."""
    table = pickle._Pickler.dispatch
    with _import_lock:
        user_imported_it, before = "dill" in sys.modules, table.copy()
        try:
            import dill
        finally:
            if not user_imported_it:
                table.update(before)
                for kind in table.keys() - before.keys():
                    del table[kind]
    return dill


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [DillBackend]
