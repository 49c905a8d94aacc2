"""cloudpickle, as it is."""

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import anypickle
from anypickle import toolkit

from .._cloudpickle_marks import registered_modules


class CloudpickleBackend(anypickle.PicklerBackend):
    name = "cloudpickle"
    leaves_basics_to_pickle = True
    requires = ("cloudpickle",)
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})

    def __init__(self) -> None:
        from ._pickler import CloudPickler

        self.pickler_class = CloudPickler

    def must_carry(self, obj: Any) -> bool:
        is_definition = issubclass(type(obj), type | FunctionType)
        is_registered = is_definition and toolkit.is_marked(obj, registered_modules())
        return is_registered or super().must_carry(obj)

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]]:
        from .._cloudpickle_internals import TYPE_FINDER

        return {TYPE_FINDER: functools.partial(toolkit.find_allowed, "types")}


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [CloudpickleBackend]
