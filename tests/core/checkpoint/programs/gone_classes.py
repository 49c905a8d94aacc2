"""Defines, as the module `gone`, classes of every layout, and a function that makes one of each."""

import collections
import dataclasses
import enum
import functools


class Model:
    def __init__(self, **fields):
        vars(self).update(fields)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    name: str


class Slotted:
    __slots__ = ("name",)

    def __setattr__(self, name, value):
        object.__setattr__(self, name, value)


class Config(dict):
    pass


class Steps(list):
    pass


class Failure(Exception):
    def __init__(self, *, code):
        self.code = code


class Keyed:
    def __hash__(self):
        return 1


Pair = collections.namedtuple("Pair", "a b")
Mode = enum.Enum("Mode", "TRAIN")


def schedule(step):
    return step


def make():
    model, slotted, keyed = Model(weights=[1.0, 2.0], name="own"), Slotted(), Keyed()
    model.me, slotted.name, keyed.peers = model, "slot", {keyed}
    return {
        "step": 7,
        "model": model,
        "again": model,
        "frozen": Frozen("f"),
        "slotted": slotted,
        "config": Config(rate=0.1),
        "steps": Steps([1, 2]),
        "error": Failure(code=3),
        "pair": Pair(1, 2),
        "mode": Mode.TRAIN,
        "keyed": keyed,
        "class": Model,
        "partial": functools.partial(schedule, 1),
        "table": collections.defaultdict(Model, a=1),
    }
