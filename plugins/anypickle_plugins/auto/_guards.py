"""The reconstructors that data may call under `allow=`: those that make no code."""

import sys
from collections.abc import Callable
from typing import Any

from anypickle import toolkit

from . import rebuild, rebuild_portable

_MAKERS = ["first", "instance", "kept_instance", "mapping_proxy", "memory_view", "new_marker"]
_MAKERS += ["new_sentinel", "read_only", "typed_storage", "weak_container", "weak_reference"]
_FILLERS = ["add_contents", "copy_fields", "fill_array", "fill_container", "fill_exception"]
_FILLERS += ["fill_instance", "fill_linked", "fill_subclass", "fill_weak_container"]
_FILLERS += ["replace_seeds", "set_fields"]


def _checking(fill: Callable[..., None]) -> Callable[..., None]:
    def checked(obj: Any, *arguments: Any) -> None:
        toolkit.check_changeable(obj)
        fill(obj, *arguments)

    return checked


def _sentinel(module_name: str, path: str, cls: type, label: object) -> Any:
    return toolkit.find_allowed(module_name, path)


def _marker_text(text: str, module_name: str, path: str) -> str:
    """Without an import, and without running a module's `__getattr__`."""
    found: Any = sys.modules.get(module_name)
    for name in path.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found if type(found) is str and found == text else text


GUARDS: dict[tuple[str, str], Callable[..., Any]] = {
    **{(rebuild.__name__, name): vars(rebuild)[name] for name in _MAKERS},
    **{(rebuild.__name__, name): _checking(vars(rebuild)[name]) for name in _FILLERS},
    (rebuild_portable.__name__, "fill_standard"): _checking(rebuild_portable.fill_standard),
    (rebuild.__name__, "sentinel"): _sentinel,
    (rebuild.__name__, "marker_text"): _marker_text,
    (rebuild.__name__, "one_object"): lambda key, origin, make, *arguments: make(*arguments),
    ("pkgutil", "resolve_name"): lambda name: toolkit.find_allowed(*name.split(":")),
}
