"""The reconstructors that data may call under `allow=`: those that make no code."""

from collections.abc import Callable
from typing import Any

from anypickle import toolkit

from . import rebuild

_MAKERS = ("first", "mapping_proxy", "memory_view", "weak_container", "weak_reference")
_FILLERS = (
    *("fill_array", "fill_exception", "fill_instance", "fill_weak_container"),
    *("replace_seeds", "set_fields"),
)


def _checking(fill: Callable[..., None]) -> Callable[..., None]:
    def checked(obj: Any, *arguments: Any) -> None:
        toolkit.check_changeable(obj)
        fill(obj, *arguments)

    return checked


def _sentinel(module_name: str, path: str, cls: type, label: object) -> Any:
    return toolkit.find_allowed(module_name, path)


GUARDS = {
    **{(rebuild.__name__, name): vars(rebuild)[name] for name in _MAKERS},
    **{(rebuild.__name__, name): _checking(vars(rebuild)[name]) for name in _FILLERS},
    (rebuild.__name__, "sentinel"): _sentinel,
}
