"""Times anypickle.pipes beside torch's DataPipes, torchdata.nodes and plain generators.

python benchmarks/pipes.py [--quick]
"""

import collections
import functools
import itertools
import pathlib
import tempfile

from timing import is_quick, ratio_of, report, table, take_turns
from torch.utils.data.datapipes.iter import IterableWrapper
from torchdata import nodes

import anypickle
from anypickle.pipes import fast_forward, lines, source


def double(number):
    return 2 * number


def is_kept(number):
    return number % 3 != 0


def with_generators(data):
    items = (number for number in (double(number) for number in data) if is_kept(number))
    return iter(lambda: list(itertools.islice(items, 32)), [])


def with_nodes(data):
    mapped = nodes.Mapper(nodes.IterableWrapper(data), double)
    return nodes.Loader(nodes.Batcher(KeptNodes(mapped), 32, drop_last=False))


class KeptNodes(nodes.BaseNode):
    """torchdata 0.11 has no filter of its own."""

    def __init__(self, source):
        super().__init__()
        self.source = source

    def reset(self, initial_state=None):
        super().reset(initial_state)
        self.source.reset(initial_state)

    def next(self):
        while not is_kept(item := next(self.source)):
            pass
        return item

    def get_state(self):
        return self.source.state_dict()


CONTENDERS = {
    "ours": lambda data: source(data).map(double).filter(is_kept).batch(32),
    "DataPipes": lambda data: IterableWrapper(data).map(double).filter(is_kept).batch(32),
    "nodes": with_nodes,
    "generators": with_generators,
}


def throughput(count, rounds):
    expected = list(with_generators(range(100)))
    assert all(list(map(list, make(range(100)))) == expected for make in CONTENDERS.values())
    runs = {
        name: lambda make=make: collections.deque(make(range(count)), maxlen=0)
        for name, make in CONTENDERS.items()
    }
    times = take_turns(runs, rounds)
    report(
        "Source, map, filter and batch, to torch's DataPipes",
        ratio_of(times, "ours", "DataPipes"),
        1 / 8,
    )
    report("The same, to torchdata.nodes", ratio_of(times, "ours", "nodes"), 1.0)
    report("The same, to plain generators", ratio_of(times, "ours", "generators"))


def resuming(kind, make, count, rounds):
    def resume(data):
        for _ in range(20):
            next(iter(anypickle.loads(data)))

    runs = {
        name: functools.partial(
            resume, anypickle.dumps(fast_forward(make().shuffle(100), position))
        )
        for name, position in (("early", count // 1000), ("late", count * 9 // 10))
    }
    ratio = ratio_of(take_turns(runs, rounds), "late", "early")
    report(f"Resuming {kind} at item 900,000, to item 1,000", ratio, 2.0)


def main():
    count, rounds = (5000, 1) if is_quick(__doc__) else (1_000_000, 9)
    table("Time for", "Ratio", "Target")
    throughput(count // 5, rounds)
    resuming("a range", lambda: source(range(count)).map(double), count, rounds)
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "lines")
        path.write_text("".join(f"line {number}\n" for number in range(count)))
        resuming("a file", lambda: lines(path), count, rounds)


if __name__ == "__main__":
    main()
