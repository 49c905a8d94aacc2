"""The objects in tests/stored. Stored files name this module and its classes, so those stay.

`write_missing` adds the files of a new Python version.
"""

import argparse
import collections
import contextvars
import dataclasses
import datetime
import enum
import functools
import gzip
import itertools
import pathlib
import pickle
import random
import re
import sys
import tempfile
import types
import typing
import weakref

import anypickle
from anypickle import checkpoint
from anypickle.pipes import Pipe, lines, source
from anypickle.workers import task

MISSING = object()
VERSION = "{}.{}".format(*sys.version_info)


class Record(anypickle.Serializable):
    def __init__(self, **fields):
        vars(self).update(fields)


class Named:
    def __init__(self, name):
        self.name, self.peers = name, set()

    def __hash__(self):
        return hash(self.name)


class Picky(Exception):
    def __init__(self, *, code):
        self.code = code


class Twice(Pipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return (item for item in self.source for _ in "ab")


def plain_data():
    return {"text": "é", "day": datetime.date(2020, 1, 2), "path": pathlib.PurePosixPath("a/b")}


def repaired_data():
    member, error = Named("a"), Picky(code=3)
    member.peers.add(member)
    error.__cause__ = KeyError("cause")
    views = types.MappingProxyType({1: 2}), memoryview(b"ab"), list(re.finditer("a*?", "a"))[1]
    return member, error, views, weakref.ref(member), weakref.WeakSet([member]), MISSING


def check_repaired_data(loaded):
    member, error, (proxy, view, match), reference, weak_set, missing = loaded
    assert member in member.peers
    assert (error.code, error.__cause__.args) == (3, ("cause",))
    assert (proxy, view, match.span()) == ({1: 2}, b"ab", (0, 1))
    assert (reference(), list(weak_set), missing) == (member, [member], MISSING)


def code():
    Kind = enum.Enum("Kind", "SMALL LARGE")
    Item = typing.TypeVar("Item")
    factor = 3

    @dataclasses.dataclass
    class Box(anypickle.Serializable, typing.Generic[Item]):
        size: int
        kind: Kind = Kind.LARGE

        @property
        def scaled(self):
            return collections.Counter(a=self.size * factor)["a"]

    return Box(2), functools.lru_cache(lambda: Box)


def check_code(loaded):
    box, get_class = loaded
    assert (box.scaled, box.kind.name, type(box)) == (6, "LARGE", get_class())


class Section(collections.OrderedDict):
    def __init__(self, title):
        self.title = title


class Day(datetime.date):
    def __new__(cls, day):
        return super().__new__(cls, 2020, 1, day)


def restored_data():
    section, day = Section("a"), Day(2)
    section["k"] = day.section = section
    return section, day, argparse.SUPPRESS, random.random, list(re.finditer("a", "aaa"))[2]


def check_restored_data(loaded):
    section, day, text, draw, match = loaded
    assert (section.title, day.day, match.span()) == ("a", 2, (2, 3))
    assert section["k"] is day.section is section
    assert text is argparse.SUPPRESS
    assert draw is random.random


def guessing_code():
    scope = {"__name__": "notebook", "__builtins__": {"round": str}, "Later": Named}
    scope |= {"MARKER": object(), "DIGITS": contextvars.ContextVar("digits", default=3)}
    exec("def show(value: 'Later' = MARKER): return value is MARKER, round(DIGITS.get())", scope)
    return scope["show"], code()


def check_guessing_code(loaded):
    assert (loaded[0](), loaded[0].__globals__["Later"]) == ((True, "3"), Named)
    check_code(loaded[1])


def jittered(item, rng):
    return item + int(100 * rng.random())


def parity(number):
    return number % 2


def new_pipe():
    numbers = source(range(40)).shuffle(6, seed=1).map(jittered, seed=2).filter(bool).shard(2, 1)
    left, right = numbers.groupby(parity, group_size=2).unbatch().fork(2)
    even, odd = right.demux(2, parity)
    words = lines("lines.txt").flat_map(str.split)
    return Twice(left).zip(even.concat(odd)).mux(words).batch(3)


def running_pipe():
    pipe = source(range(9)).shuffle(4, seed=1).batch(2)
    next(iter(pipe))
    return pipe


def write_source(name):
    """A notebook's definitions of every kind, as source."""
    from tests.support import Site, program

    with tempfile.TemporaryDirectory() as folder:
        site = Site(pathlib.Path(folder))
        site.write("cell", program("portable_definitions"))
        site.run(program("send_probes"), env={"WAY": "checkpoint"})
        checkpoint_file = site.folder / "probes"
        pathlib.Path(name).write_bytes(gzip.compress(checkpoint_file.read_bytes(), mtime=0))


def write_missing():
    """In the present folder, which must have lines.txt."""
    pipe = new_pipe()
    list(pipe)
    items = iter(pipe)
    list(itertools.islice(items, 3))
    with anypickle.backend("auto"):
        files = {
            "repaired.payload": anypickle.dumps(repaired_data()),
            "restored.payload": anypickle.dumps(restored_data()),
            f"guessing-{VERSION}.payload": anypickle.dumps(guessing_code()),
            "carried.pickle": pickle.dumps(Record(view=types.MappingProxyType({1: [2] * 2000}))),
            f"code-{VERSION}.payload": anypickle.dumps(code()),
            f"plain-{VERSION}.payload": anypickle.dumps(plain_data()),
            "task.pickle": pickle.dumps(task(parity)),
            "pipe.payload": anypickle.dumps(pipe),
            "pipe-state.payload": anypickle.dumps(pipe.state_dict()),
            "pipe-items.payload": anypickle.dumps([list(items), list(pipe)]),
        }
    for name in "pickle", "cloudpickle", "dill":
        files[f"plain-{VERSION}-{name}.payload"] = anypickle.dumps(plain_data(), backend=name)
    for name, data in files.items():
        if not pathlib.Path(name).exists():
            pathlib.Path(name).write_bytes(data)
    if not pathlib.Path(f"source-{VERSION}.ckpt").exists():
        write_source(f"source-{VERSION}.ckpt")
    if not pathlib.Path(f"plain-{VERSION}.ckpt").exists():
        checkpoint.save(plain_data(), f"plain-{VERSION}.ckpt", metadata={"step": 7})
