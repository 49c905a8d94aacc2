"""cloudpickle, as it is."""

import anypickle


class CloudpickleBackend(anypickle.PicklerBackend):
    name = "cloudpickle"
    requires = ("cloudpickle",)
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})

    def __init__(self) -> None:
        import cloudpickle

        self.pickler_class = cloudpickle.Pickler


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [CloudpickleBackend]
