"""cloudpickle, as it is."""

import anypickle


class CloudpickleBackend(anypickle.PicklerBackend):
    name = "cloudpickle"
    leaves_basics_to_pickle = True
    requires = ("cloudpickle",)
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})

    def __init__(self) -> None:
        from ._pickler import CloudPickler

        self.pickler_class = CloudPickler


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [CloudpickleBackend]
