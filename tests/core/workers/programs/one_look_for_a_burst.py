import time

from tests.core.workers.pools import new_pool

looks = []


class Large(list):
    def __reduce__(self):
        looks.append(1)
        return list, ()


large = Large(range(200_000))


def size(_):
    time.sleep(0.01)
    return len(large)


with new_pool() as pool:
    assert pool.submit(size, 0).result(60) == 200_000
    assert len(looks) == 1
    assert set(pool.map(size, range(30))) == {200_000}
    assert len(looks) == 2
    assert {each.result(60) for each in [pool.submit(size, n) for n in range(30)]} == {200_000}
    assert len(looks) < 8, len(looks)  # one, unless the machine stalls
