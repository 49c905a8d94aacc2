"""The pluggy hook, and getting checked backend classes out of a plugin."""

from collections.abc import Iterable

import pluggy

from .._base.errors import BackendError
from .backend import CAPABILITIES, Backend, check_backend_name
from .pickler_backend import PicklerBackend

hookimpl = pluggy.HookimplMarker("anypickle")
_hookspec = pluggy.HookspecMarker("anypickle")


class _Specification:
    @_hookspec
    def anypickle_backends(self) -> Iterable[type[Backend]]:
        """The `Backend` subclasses that this plugin offers."""
        raise NotImplementedError


def backends_of(plugin: object) -> list[type[Backend]]:
    """What a plugin offers. A lone `Backend` subclass counts as a plugin."""
    if isinstance(plugin, type) and issubclass(plugin, Backend):
        return [_checked(plugin)]
    # A manager each, so that no plugin's failure or hook wrapper can touch another's answer.
    manager = pluggy.PluginManager("anypickle")
    manager.add_hookspecs(_Specification)
    manager.register(plugin)
    manager.check_pending()
    if not manager.hook.anypickle_backends.get_hookimpls():
        raise BackendError("it has no function anypickle_backends marked with @anypickle.hookimpl")
    classes: list[type[Backend]] = []
    for answer in manager.hook.anypickle_backends():
        if isinstance(answer, str) or not isinstance(answer, Iterable):
            raise BackendError(f"anypickle_backends must return a list, not {answer!r}")
        classes += map(_checked, answer)
    if not classes:
        raise BackendError("anypickle_backends returned no backend")
    if len({cls.name for cls in classes}) < len(classes):
        raise BackendError("anypickle_backends returned two backends of the same name")
    return classes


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
        if not isinstance(value, set | frozenset | list | tuple) or not all(
            isinstance(item, str) for item in value
        ):
            raise BackendError(
                f"{cls.__name__}.{attribute} must be a collection of strings, not {value!r}"
            )
    if unknown := set(cls.capabilities) - CAPABILITIES:
        raise BackendError(
            f"{cls.__name__} declares the unknown capabilities {sorted(unknown)}. "
            f"The known ones are {sorted(CAPABILITIES)}."
        )
    return cls
