import functools
import mmap
import time
import warnings

import numpy

from anypickle import workers

warnings.simplefilter("error", RuntimeWarning)
context = workers.get_context("fork")
RATE, OPTIONS, TABLE, queue = 1, {"rate": 1}, numpy.zeros(2), context.Queue()
outputs = {"sums": numpy.frombuffer(context.RawArray("d", 2)), "flag": [context.RawValue("i")]}
mapping, large = mmap.mmap(-1, 8), numpy.zeros(200_000)


class Job:
    spare = 1

    @functools.cached_property
    def rate(self):
        return RATE

    def default(self, options=OPTIONS):
        return options["rate"]


def rates():
    return Job().rate, Job().default(), getattr(Job, "spare", 2), len(TABLE) - 1


with context.Pool(2, lambda: TABLE.shape) as pool:

    def run(function):
        return pool.apply_async(function).get(60)

    assert run(rates) == (1, 1, 1, 1)
    RATE, OPTIONS["rate"], TABLE = 2, 2, numpy.zeros(3)
    del Job.spare
    assert run(rates) == (2, 2, 2, 2)

    def write():
        outputs["sums"][0] += 1
        outputs["flag"][0].value += 1
        mapping[0] += 1
        queue.put(1)

    for count in 1, 2, 3:
        run(write)
        assert (outputs["sums"][0], outputs["flag"][0].value, mapping[0]) == (count,) * 3
        assert queue.get(timeout=60) == 1

    background = pool.apply_async(time.sleep, [60])
    for large[0] in range(4):
        assert run(lambda: large[0]) == large[0]

started = context.SimpleQueue()
with context.Pool(1, started.put, [None], maxtasksperchild=1) as pool:
    started.get()
    Job.spare, large[0] = 5, 7
    run(int)
    started.get()  # the next worker has inherited those
    large[0] = 3
    del Job.spare
    assert run(lambda: (hasattr(Job, "spare"), large[0])) == (False, 3)

MODEL = 0


def scaled(n):
    return MODEL * n


def serve(calls):
    global MODEL
    MODEL = 10
    queue.put(calls.get()(2))


context.Process(target=serve, args=[started], daemon=True).start()
started.put(scaled)
assert queue.get(timeout=60) == 20
