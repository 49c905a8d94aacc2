"""What is timed. It is a module of its own so that its classes are importable."""

import argparse
import dataclasses
import datetime
import decimal
import pathlib
import sys
import uuid

import anypickle

COUNT = 1_000 if "--quick" in sys.argv else 20_000


class Record:
    def __init__(self, n):
        self.id, self.name, self.score = n, f"user{n}", n / 7


class SerializableRecord(Record, anypickle.Serializable):
    pass


def small_dict():
    return {"id": 7, "name": "seven", "score": 0.7}


def instance():
    return Record(7)


def message():
    return {
        "id": uuid.UUID(int=7),
        "sent": datetime.datetime(2020, 1, 2, 3, 4),
        "price": decimal.Decimal("0.7"),
        "path": pathlib.Path("data/seven.csv"),
        "user": Record(7),
    }


def local_dataclass():
    @dataclasses.dataclass
    class Point:
        x: int
        y: float = 0.0

    return Point(7)


def namespace():
    return argparse.Namespace(rate=0.1, name="seven", epochs=7)


def exception():
    return ValueError("not seven", 8)


def exceptions():
    return [exception() for _ in range(COUNT // 4)]


def small_tensor():
    import torch

    return torch.ones(10)


def model():
    import numpy
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression().fit(numpy.eye(4), [0, 1, 0, 1])


def chain(count):
    """Return the head of a linked list, and as many instances that are not linked."""
    linked, unlinked = instances(count), instances(count)
    for node, following, single in zip(linked, [*linked[1:], None], unlinked, strict=True):
        node.next, single.next = following, None
    return linked[0], unlinked


def small_array():
    import numpy

    return numpy.arange(100.0)


def small_frame():
    import pandas

    return pandas.DataFrame(records(10))


class Holder:
    def __init__(self):
        self.rows = records(COUNT * 5 // 2)


class SerializableHolder(Holder, anypickle.Serializable):
    pass


def records(count=COUNT):
    return [{"id": n, "name": f"user{n}", "score": n / 7} for n in range(count)]


def instances(count=COUNT, cls=Record):
    return [cls(n) for n in range(count)]


def closure(factor=3):
    return lambda x: x * factor


def closures(count=COUNT):
    return [closure(n) for n in range(count)]


def array():
    import numpy

    return numpy.random.default_rng(0).random(8 * 2**20)


def graphs_to_explain():
    yield "instances", instances(5 * COUNT)
    yield "records", records(5 * COUNT)
    yield "one-item lists", [[n] for n in range(5 * COUNT)]
    nested = None
    for _ in range(200):
        nested = {"items": instances(COUNT // 40), "next": nested}
    yield "instances, 200 levels deep", nested
