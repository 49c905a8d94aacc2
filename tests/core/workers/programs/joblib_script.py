from joblib import Parallel, delayed

import anypickle
from anypickle.workers import task
from tests.core.workers.jobs import Witness
from tests.raising import raises


class Point:
    def __init__(self, x):
        self.x, self.witness = x, Witness()


class Refusal(Exception):
    pass


def make(x):
    return Point(x)


def refuse():
    raise Refusal(3)


if __name__ == "__main__":
    engines = ("loky", 2), ("multiprocessing", 2), ("threading", 2), ("loky", 1)
    for engine, n_jobs in engines:
        parallel = Parallel(n_jobs, backend=engine, timeout=60 if n_jobs > 1 else None)
        points = parallel(map(delayed(task(make)), range(5)))
        assert [(type(p), p.x) for p in points] == [(Point, x) for x in range(5)]
        has_moved = n_jobs > 1 and engine != "threading"
        assert points[0].witness.seen == (anypickle.current_backend().name,) * has_moved
        with raises(Refusal, "3"):
            parallel([delayed(task(refuse))()])
