"""Pipes whose functions have changed a value of each kind that a state of format 2 can hold.

`write_missing` wrote tests/stored/format2. The file names this module and its definitions, so those
stay.
"""

import collections
import fractions
import itertools
import pathlib
import random

import anypickle
from anypickle.pipes import Pipe, source


class Remembering:
    def __init__(self):
        import numpy

        self.count, self.data, self.doomed = 0, b"", True
        self.seen, self.recent, self.tally = (
            set(),
            collections.deque(maxlen=2),
            collections.Counter(),
        )
        self.ids, self.rng, self.sums = itertools.count(), random.Random(1), numpy.zeros(2)
        self.even, self.odd, self.last = [], [], None

    def __call__(self, item):
        vars(self).pop("doomed", None)
        self.count, self.data = self.count + 1, self.data + bytes([item])
        self.last = self.odd if item % 2 else self.even
        self.seen.add(item), self.recent.append(item), self.last.append(item)
        self.tally[item % 2] += 1
        self.sums += item
        return repr([next(self.ids), self.rng.random(), self.sums.sum(), self.plain()])

    def plain(self):
        lists = sorted(self.seen), self.recent, self.tally, self.even, self.last is self.odd
        return self.count, self.data, lists, hasattr(self, "doomed")


class WithObjects:
    def __init__(self):
        self.log, self.pair = [], (fractions.Fraction(), None)

    def __call__(self, item):
        self.pair = self.pair[0] + fractions.Fraction(1, item + 1), self.log
        self.pair[1].append(item)
        return str(self.pair[0]), len(self.log)

    def several(self, item):
        yield self(item)
        yield self(item)


class Replayed(Pipe):
    def __init__(self, source):
        self.source, self.count = source, 0

    def __iter__(self):
        for item in self.source:
            self.count += 1
            yield self.count, item


def pipes():
    return {
        "data": source(range(6)).map(Remembering()),
        "objects": source(range(6)).map(WithObjects()),
        "lazy": source(range(4)).flat_map(WithObjects().several),
        "replayed": Replayed(source(range(6)).map(WithObjects())),
        "forgetful": source(range(6)).map(abs, remember=False),
    }


def write_missing():
    """Write, in the present folder, each pipe's state, its payload and its next two loops."""
    found = {}
    for name, pipe in pipes().items():
        list(pipe)
        list(itertools.islice(items := iter(pipe), 3))
        found[name] = pipe.state_dict(), anypickle.dumps(pipe), [list(items), list(pipe)]
    if not (path := pathlib.Path("pipes.payload")).exists():
        path.write_bytes(anypickle.dumps(found))
