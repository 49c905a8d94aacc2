"""The pluggy hooks, and getting checked answers out of a plugin."""

from collections.abc import Iterable, Mapping
from typing import Any

import pluggy

from .._errors import BackendError
from .._hooks.reducers import Reducers
from .backend import CAPABILITIES, Backend, check_backend_name
from .offer_kinds import OFFERS, PRESETS, Offer
from .pickler_backend import PicklerBackend

hookimpl = pluggy.HookimplMarker("anypickle")
_hookspec = pluggy.HookspecMarker("anypickle")


class _Specification:
    @_hookspec
    def anypickle_backends(self) -> Iterable[type[Backend]]:
        """The `Backend` subclasses that this plugin offers."""
        raise NotImplementedError

    @_hookspec
    def anypickle_reducers(self) -> Mapping[str, Reducers]:
        """By name, the sets that `anypickle.reducers` can be given."""
        raise NotImplementedError

    @_hookspec
    def anypickle_allow_presets(self) -> Mapping[str, Iterable[str]]:
        """By name, the lists of exact dotted names that `allow=` can be given."""
        raise NotImplementedError


def _is_lone_backend(plugin: object) -> bool:
    return isinstance(plugin, type) and issubclass(plugin, Backend)


def _hooks_of(plugin: object) -> Any:
    # A manager each, so that no plugin's failure or hook wrapper can touch another's answer.
    manager = pluggy.PluginManager("anypickle")
    manager.add_hookspecs(_Specification)
    if not _is_lone_backend(plugin):
        manager.register(plugin)
    manager.check_pending()
    return manager.hook


def offers_more_than_backends(plugin: object) -> bool:
    """It does not call the hooks, which may import a large library."""
    hooks = _hooks_of(plugin)
    return any(getattr(hooks, offer.hook).get_hookimpls() for offer in OFFERS)


def backends_of(plugin: object) -> list[type[Backend]]:
    """The backends that a plugin offers. A lone `Backend` subclass counts as a plugin."""
    if _is_lone_backend(plugin):
        return [_checked(plugin)]
    hook = _hooks_of(plugin).anypickle_backends
    if not hook.get_hookimpls():
        if offers_more_than_backends(plugin):
            return []
        raise BackendError(
            "it has no function anypickle_backends, anypickle_reducers or anypickle_allow_presets "
            "marked with @anypickle.hookimpl"
        )
    classes: list[type[Backend]] = []
    for answer in hook():
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            raise BackendError(f"anypickle_backends must return a list, not {answer!r}")
        classes += map(_checked, answer)
    if not classes:
        raise BackendError("anypickle_backends returned no backend")
    if len({cls.name for cls in classes}) < len(classes):
        raise BackendError("anypickle_backends returned two backends of the same name")
    return classes


def answers_of(plugin: object, offer: Offer) -> dict[str, Any]:
    """By name, what a plugin offers of this kind."""
    answers = {}
    for answer in getattr(_hooks_of(plugin), offer.hook)():
        if not isinstance(answer, Mapping) or not all(isinstance(name, str) for name in answer):
            raise BackendError(f"{offer.hook} must return a dict by name, not {answer!r}")
        for name, value in answer.items():
            if offer is PRESETS and ("." in name or ":" in name):
                raise BackendError(f"the preset {name!r} would be taken for a dotted name")
            answers[name] = offer.checked(value)
    return answers


def _checked(cls: object) -> type[Backend]:
    if not (isinstance(cls, type) and issubclass(cls, Backend)):
        raise BackendError(f"anypickle_backends must return subclasses of Backend, not {cls!r}")
    check_backend_name(cls)
    if not issubclass(cls, PicklerBackend):
        for methods in ("dumps", "encode"), ("loads", "decode"):
            if all(getattr(cls, method) is getattr(Backend, method) for method in methods):
                raise BackendError(f"{cls.__name__} does not define {methods[0]}")
    for attribute in "capabilities", "requires":
        value = getattr(cls, attribute)
        is_collection = isinstance(value, set | frozenset | list | tuple)
        if not (is_collection and all(isinstance(item, str) for item in value)):
            raise BackendError(
                f"{cls.__name__}.{attribute} must be a collection of strings, not {value!r}"
            )
    if unknown := set(cls.capabilities) - CAPABILITIES:
        raise BackendError(
            f"{cls.__name__} declares the unknown capabilities {sorted(unknown)}. "
            f"The known ones are {sorted(CAPABILITIES)}."
        )
    return cls
