"""What commit 9acc9a0 wrote on the strength of guesses that later releases no longer make.

That commit wrote tests/stored/format1/guesses with `write_missing`. The files name this module and
its definitions, so those stay.
"""

import argparse
import collections
import functools
import io
import itertools
import json
import logging
import pathlib
import random
import sys
import textwrap
import warnings

import anypickle
from anypickle.pipes import Pipe, source

VERSION = "{}.{}".format(*sys.version_info)


class Option:
    def __init__(self, name):
        self.name = name


class NotSet:
    pass


AUTO, ROOT, NOT_SET, NO_LIMIT = Option("auto"), Option(0), NotSet(), "<no limit>"
CALLS = {}


def is_special(value):
    return value is ROOT or value is NO_LIMIT


def counted(function):
    CALLS[function.__name__] = 0

    @functools.wraps(function)
    def wrapper():
        CALLS[function.__name__] += 1
        return function()

    return wrapper


def sentinels():
    return AUTO, ROOT, NOT_SET, NO_LIMIT, argparse.SUPPRESS


CELL = """
class Sentinel:
    def __init__(self, text): self.text = text
class Level:
    rate, table = 1, {}
    def read(self): return self.rate
Level.low, END = Level(), Sentinel("end")
@counted
def three(): return 3
def is_end(value=END): return value is END
"""


def notebook_payloads():
    """Two payloads, between which the sender has changed a class."""
    scope = {"__name__": "notebook", "counted": counted}
    exec(CELL, scope)
    names = "Level", "three", "is_end", "END"
    first = anypickle.dumps([scope[name] for name in names])
    scope["Level"].rate = 2
    return first, anypickle.dumps([scope[name] for name in names])


def standard_instances():
    parser = argparse.ArgumentParser(prog="train")
    parser.add_argument("--seed", default=argparse.SUPPRESS)
    parser.add_subparsers().add_parser("run").add_argument("--fast", action="store_true")
    return parser, logging.Formatter("%(msg)s!"), textwrap.TextWrapper(3), json.JSONEncoder()


class Remembering:
    """A function with one value of each kind that a state could hold."""

    calls = 0

    def __init__(self):
        import numpy

        self.seen, self.recent, self.ids = set(), collections.deque(maxlen=2), itertools.count()
        self.counts, self.last, self.sums = collections.Counter(), b"", numpy.zeros(2)
        self.rng, self.numpy_rng = random.Random(1), numpy.random.RandomState(1)

    def __call__(self, item):
        self.calls += 1
        self.seen.add(item % 3)
        self.recent.append(item)
        self.counts[item % 2] += 1
        self.sums[item % 2] += item
        self.last += b"x"
        drawn = next(self.ids), self.rng.randrange(99), int(self.numpy_rng.randint(99))
        kept = len(self.seen), sum(self.recent), self.counts[0], float(self.sums.sum())
        return repr((self.calls, len(self.last), drawn, kept))

    def several(self, item):
        for _ in range(3):
            yield next(self.ids), item


class Unique(Pipe):
    """A replayed stage that changes its own attributes."""

    def __init__(self, source):
        self.source, self.seen, self.rng = source, {"keys": set()}, random.Random(2)

    def __iter__(self):
        self.total = getattr(self, "total", 0)
        for item in self.source:
            self.seen["keys"].add(item)
            self.total += 1
            yield self.total, len(self.seen["keys"]), self.rng.randrange(99), item


def numbering():
    count, totals = 0, {"sum": 0}

    def number(item, log=[]):  # noqa: B006
        nonlocal count
        count += 1
        log.append(item)
        return count, sum(log), item

    def add(totals, pair):
        totals["sum"] += pair[0]
        return totals["sum"], pair

    return number, functools.partial(add, totals)


def pipes():
    number, add = numbering()
    return {
        "instance": source(range(6)).map(Remembering()),
        "lazy": source(range(4)).flat_map(Remembering().several),
        "replayed": Unique(source(range(6)).map(Remembering())),
        "closure": source(range(6)).map(number).map(add),
    }


def pipe_with_a_large_set():
    seen = set()
    return source(range(1500)).filter(lambda item: item not in seen and not seen.add(item))


def stopped_pipes():
    """For each pipe: its state, its payload if that has no bytecode, and the next two loops."""
    found = {}
    for name, pipe in pipes().items():
        list(pipe)
        items = iter(pipe)
        list(itertools.islice(items, 4))
        payload = None if name == "closure" else anypickle.dumps(pipe)
        found[name] = pipe.state_dict(), payload, [list(items), list(pipe)]
    large = pipe_with_a_large_set()
    list(itertools.islice(iter(large), 1498))
    return found, large.state_dict()


def write_missing():
    """In the present folder."""
    warnings.simplefilter("error")
    anypickle.Pickler(bare := io.BytesIO()).dump(sentinels())
    files = {
        "sentinels.payload": anypickle.dumps(sentinels()),
        "sentinels.pickle": bare.getvalue(),
        "pipes.payload": anypickle.dumps(stopped_pipes()),
        f"notebook-{VERSION}.payload": anypickle.dumps(notebook_payloads()),
        f"standard-{VERSION}.payload": anypickle.dumps(
            standard_instances(), backend="auto(code='prefer-source')"
        ),
    }
    for name, data in files.items():
        if not pathlib.Path(name).exists():
            pathlib.Path(name).write_bytes(data)
