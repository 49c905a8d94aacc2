"""The default backend: by name where the receiver can import a thing, by value where not."""

import anypickle

from ._pickler import AutoPickler


class AutoBackend(anypickle.PicklerBackend):
    name = "auto"
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})
    pickler_class = AutoPickler


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [AutoBackend]
