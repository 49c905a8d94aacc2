"""cloudpickle, as it is."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import anypickle
from anypickle import toolkit


class CloudpickleBackend(anypickle.PicklerBackend):
    name = "cloudpickle"
    leaves_basics_to_pickle = True
    requires = ("cloudpickle",)
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})

    def __init__(self) -> None:
        from ._pickler import CloudPickler

        self.pickler_class = CloudPickler

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]]:
        from .._cloudpickle_internals import TYPE_FINDER

        return {TYPE_FINDER: functools.partial(toolkit.find_allowed, "types")}


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [CloudpickleBackend]
