"""Measures peak memory beside the standard library's, and growth with size. Needs numpy and zstd.

python benchmarks/costs.py [--quick]
"""

import concurrent.futures
import contextlib
import enum
import functools
import io
import os
import pickle
import tempfile
import threading
import tracemalloc

import numpy
from timing import is_quick, ratio_of, row, table, take_turns

import anypickle
from anypickle import checkpoint
from anypickle.codecs import compressed, signed
from anypickle.pipes import source
from anypickle.workers import ProcessPoolExecutor


def peak_of(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def echo(value):
    return value


def jobs_on(data, folder, pools):
    """By name, a job of ours and the same job for the standard library."""
    plain, payload = pickle.dumps(data, 5), anypickle.dumps(data)
    checkpoint.save(data, path := os.path.join(folder, "state"))
    codecs = anypickle.serializer("auto", codecs=[compressed(), signed(bytes(range(32)))])
    encoded, standard = codecs.dumps(data), functools.partial(pickle.loads, plain)
    return {
        "`loads`": (lambda: anypickle.loads(payload), standard),
        "`loads` with `allow=`": (lambda: anypickle.loads(payload, allow=["numpy"]), standard),
        "`load` of a payload": (lambda: anypickle.load(io.BytesIO(payload)), standard),
        "`load` of a plain pickle": (lambda: anypickle.load(io.BytesIO(plain)), standard),
        "`checkpoint.load`": (lambda: checkpoint.load(path), standard),
        "`loads`, signed and compressed": (lambda: codecs.loads(encoded), standard),
        "A pool's argument and result": [lambda p=p: p.submit(echo, data).result() for p in pools],
    }


def memory(size):
    shapes = {
        "An array": numpy.random.default_rng(0).random(size // 8),
        "One `bytes`": os.urandom(size),
        "Small parts": [os.urandom(10_000) for _ in range(size // 10_000)],
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1) as ours,
        concurrent.futures.ProcessPoolExecutor(1) as standard,
    ):
        pools, extra = (ours, standard), {}
        for pool in pools:
            pool.submit(int).result()  # a fork must not inherit the tracing
        for data in shapes.values():
            for name, (own, peer) in jobs_on(data, folder, pools).items():
                extra.setdefault(name, []).append((peak_of(own) - peak_of(peer)) / size)
    table("Extra memory, to the data", *shapes)
    for name, ratios in extra.items():
        row(name, *ratios)


class Node:
    def __init__(self, name, others):
        self.name, self.others = name, others

    def __hash__(self):
        return hash(self.name)


def hashed_cycle(count):
    graph = Node(-1, None)
    graph.others = {Node(name, graph) for name in range(count)}
    return graph


def views(count):
    shared = dict.fromkeys(range(count))
    return [shared.keys() for _ in range(count)]


def exceptions(count):
    cause, errors = ValueError(list(range(count))), [KeyError(n) for n in range(count)]
    for error in errors:
        error.__cause__ = cause
    return errors


def methods(count):
    shared = dict.fromkeys(range(count * 10))
    return type("Many", (), {f"m{n}": lambda self: shared for n in range(count)})


SHAPES = {
    "Instances": lambda count: [Node(name, None) for name in range(count)],
    "A set in a cycle": hashed_cycle,
    "Views of one dict": views,
    "Exceptions with one cause": exceptions,
    "An enum's members": lambda count: list(enum.Enum("Big", [f"m{n}" for n in range(count)])),
    "Methods with one table": methods,
}


def fail(obj):
    with contextlib.suppress(anypickle.DumpError):
        anypickle.dumps([obj, threading.Lock()])


def growth_of(make_job, count):
    times = take_turns({size: make_job(size) for size in (count, count * 10)}, 3)
    return ratio_of(times, count * 10, count)


def nested_concats(count):
    pipe = functools.reduce(lambda p, _: p.concat(source([1])), range(count), source([1]))
    return lambda: (list(pipe), pipe.state_dict())


def growth(count, folder):
    operations = {
        "`dumps`": lambda obj: functools.partial(anypickle.dumps, obj),
        "`loads`": lambda obj: functools.partial(anypickle.loads, anypickle.dumps(obj)),
        "An error": lambda obj: functools.partial(fail, obj),
        "`explain`": lambda obj: functools.partial(anypickle.explain, obj),
        "`fingerprint`": lambda obj: functools.partial(anypickle.fingerprint, obj),
    }
    table("Time at ten times the size", *operations)
    for name, make in SHAPES.items():
        jobs = (lambda size, on=on, make=make: on(make(size)) for on in operations.values())
        row(name, *(growth_of(job, count) for job in jobs))

    def one_save(steps):
        series = checkpoint.Checkpoints(os.path.join(folder, str(steps)), keep=steps)
        for step in range(steps):
            checkpoint.save(step, series.path(step)) if step else series.save(0, 0)
        return lambda: series.save(0, steps)

    table("Time at ten times the size", "Ratio")
    row("A pass and a state of nested `concat` stages", growth_of(nested_concats, count // 5))
    row("One save in a series that keeps all its steps", growth_of(one_save, count))


if __name__ == "__main__":
    quick = is_quick(__doc__)
    memory(100_000 if quick else 40_000_000)
    with tempfile.TemporaryDirectory() as temporary:
        growth(5 if quick else 100, temporary)
