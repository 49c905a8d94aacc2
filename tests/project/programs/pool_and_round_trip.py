"""Sends each sample through a pool's call, its result and a queue, beside `loads(dumps(...))`."""

import argparse
import collections
import dataclasses

import numpy

import anypickle
from anypickle import workers


class Point:
    def __init__(self, x):
        self.x = x


class Doubling(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, 2 * value)


def samples():
    error, doubling, shared = ValueError("outer"), Doubling(), [1]
    error.__cause__, doubling["key"] = KeyError("inner"), 1
    swapped = numpy.arange(4, dtype=">i4" if numpy.little_endian else "<i4")
    plain = [1, -0.0, "text", b"bytes", (shared, shared), {"key": [None]}, argparse.SUPPRESS]
    arrays = [swapped[::2], numpy.zeros((2, 3), order="F"), numpy.arange(100_000)]
    others = [Point(1), doubling, error, dataclasses.MISSING, collections.Counter("aab")]
    return [*plain, *arrays, *others]


def facts_of(obj):
    cause = getattr(obj, "__cause__", None)
    layout = (obj.dtype.str, obj.flags.fnc, obj.tolist()) if type(obj) is numpy.ndarray else None
    is_shared = type(obj) is tuple and obj[0] is obj[1]
    text = vars(obj) if type(obj) is Point else repr(obj).partition(" at 0x")[0]
    return repr((text, cause, layout, is_shared, obj is dataclasses.MISSING))


def sample(number):
    return samples()[number]


if __name__ == "__main__":
    expected = [facts_of(anypickle.loads(anypickle.dumps(each))) for each in samples()]
    context, numbers = workers.get_context("spawn"), range(len(expected))
    with workers.ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
        assert [executor.submit(facts_of, each).result(60) for each in samples()] == expected
        assert list(map(facts_of, executor.map(sample, numbers, timeout=60))) == expected
        assert pool.map_async(facts_of, samples()).get(60) == expected
        assert list(map(facts_of, pool.map_async(sample, numbers).get(60))) == expected
    queue = context.Queue()
    for each, facts in zip(samples(), expected, strict=True):
        queue.put(each)
        assert facts_of(queue.get(timeout=60)) == facts
