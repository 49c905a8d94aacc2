import collections
import os

from tests.core.workers.pools import context, new_pool

Pair = collections.namedtuple("Pair", "left right")
offset = None


def set_up(value, shared, shared_queue):
    global offset, counter, queue
    offset, counter, queue = value, shared, shared_queue


def work(n):
    with counter.get_lock():
        counter.value += 1
    queue.put(n)
    return Pair(n + offset, os.getpid())


if __name__ == "__main__":
    total, reports = context.Value("i"), context.Queue()
    renew = {} if context.get_start_method() == "fork" else {"max_tasks_per_child": 2}
    with new_pool(initializer=set_up, initargs=(10, total, reports), **renew) as pool:
        pairs = [pool.submit(work, n).result(60) for n in range(3)]
    assert [(type(p), p.left) for p in pairs] == [(Pair, 10), (Pair, 11), (Pair, 12)]
    assert len({pair.right for pair in pairs}) == 1 + bool(renew)
    assert (total.value, sorted(reports.get(timeout=60) for _ in pairs)) == (3, [0, 1, 2])
