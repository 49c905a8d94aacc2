"""Leaving the globals that are credentials out of a checkpoint."""

from typing import Any

from anypickle.introspection import MAIN_NAMES
from anypickle.toolkit import Call, is_credential

from . import rebuild


def withhold_credentials(variables: dict[str, Any], module_name: Any) -> Call | None:
    """Remove the credentials from a module's variables. Return what loads as the loader's own."""
    home = "__main__" if module_name in (*MAIN_NAMES, None) else module_name
    names = [name for name, value in variables.items() if is_credential(name, value)]
    for name in names:
        del variables[name]
    own = {name: Call(rebuild.optional_import, home, name) for name in names}
    return Call(rebuild.found_only, own) if own else None
