"""Edits a notebook's globals between calls, at random, in two sizes and at two paces."""

import itertools
import multiprocessing
import os
import random
import time

import numpy

from anypickle import workers

context = multiprocessing.get_context(os.environ["METHOD"])


class Config:
    values = None


def read():
    return rows[-1][0], array[-1], config.values[0], Config.values[0]


def edit(rng):
    global rows
    which, value = rng.randrange(6), rng.randrange(3)  # so that a value also comes back
    if which == 0:
        rows = [*rows[:-1], [value]]
    elif which < 5:
        [rows[-1], array, config.values, Config.values][which - 1][-(which == 2)] = value


for seed, (size, pause) in enumerate(itertools.product([20, 20_000], [0, 0.3])):
    rng, config = random.Random(seed), Config()
    rows, array = [[0] for _ in range(size)], numpy.zeros(10 * size)
    config.values, Config.values = [0] * size, [0] * size
    with workers.ProcessPoolExecutor(2, context) as pool:
        calls = []
        for step in range(15):
            calls.append((read(), pool.submit(read)))
            edit(rng)
            time.sleep(pause if step == 5 else 0)
        assert [future.result(60) for _, future in calls] == [seen for seen, _ in calls], seed
