"""The standard library's pickle, as it is."""

import anypickle


class PickleBackend(anypickle.PicklerBackend):
    name = "pickle"


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [PickleBackend]
