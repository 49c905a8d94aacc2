"""The standard library's pickle, as it is."""

import anypickle


class PickleBackend(anypickle.PicklerBackend):
    name = "pickle"
    leaves_basics_to_pickle = True


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [PickleBackend]
