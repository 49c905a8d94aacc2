from tests.core.workers.pools import new_pool

calls, cache = 0, {}


def count(key):
    global calls
    calls += 1
    cache[key] = calls
    return calls, len(cache)


with new_pool() as pool:
    assert list(pool.map(count, "abc")) == [(1, 1), (2, 2), (3, 3)]
    calls, cache = 10, {"z": 0}
    assert pool.submit(count, "a").result(60) == (11, 2)

    import collections
    import random

    rng = random.Random(0)
    assert len(set(pool.map(lambda _: rng.random(), range(4)))) == 4
    for length in 2, 5:
        recent = collections.deque(maxlen=length)
        assert pool.submit(lambda: recent.maxlen).result(60) == length
