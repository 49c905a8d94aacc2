import attrs

import anypickle


@attrs.define
class Defined(anypickle.Serializable):
    value: object


@attrs.frozen
@anypickle.serializable
class Frozen:
    value: object


SHAPES = [Defined, Frozen]
