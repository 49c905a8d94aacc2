import threading

import numpy

from tests.core.workers.pools import context, new_pool

guard, out = threading.Lock(), numpy.frombuffer(context.RawArray("d", 3))
large, small = numpy.zeros(1_000_000), numpy.zeros(2)


class Scale:
    rate = 1

    def of(self, n):
        with guard:
            return n * self.rate


def put(n):
    out[n] = Scale().of(n + 1)


with new_pool() as pool:

    def run(*call):
        return pool.submit(*call).result(60)

    list(pool.map(put, range(3)))
    assert out.tolist() == [1, 2, 3]
    assert run(lambda: id(large)) == id(large)
    small[0], first = 7, large
    for large, Scale.rate in (numpy.ones(1_000_000), 2), (first, 1):
        assert run(lambda: (large[0], small[0], Scale().of(1))) == (large[0], 7, Scale.rate)
