from tests.core.workers.pools import new_pool

offset = None
seen = []


def set_up():
    global offset
    offset = 5


def see():
    seen.append(1)
    return len(seen)


if __name__ == "__main__":
    with new_pool(initializer=set_up) as pool:
        assert pool.submit(see).result(60) == 1
        assert pool.submit(lambda: (offset, seen)).result(60) == (5, [])
        assert pool.submit(see).result(60) == 2
