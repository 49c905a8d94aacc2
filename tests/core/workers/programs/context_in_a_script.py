import concurrent.futures as cf
import dataclasses
import os

from anypickle import workers


@dataclasses.dataclass
class Point:
    x: int


def adder(n):
    return lambda m: Point(n + m)


if __name__ == "__main__":
    context = workers.get_context(os.environ["START_METHOD"])
    queue = context.Queue()
    process = context.Process(target=lambda: queue.put((Point(1), adder(2))))
    process.start()
    point, function = queue.get(timeout=60)
    assert (point, function(3)) == (Point(1), Point(5))
    process.join(60)
    with context.Pool(1, maxtasksperchild=1) as pool:
        assert [each(1) for each in pool.map(adder, [1, 2], 1)] == [Point(2), Point(3)]
    for executor in cf.ProcessPoolExecutor, workers.ProcessPoolExecutor:
        with executor(1, mp_context=context) as pool:
            assert pool.submit(adder, 1).result(60)(1) == Point(2)
            assert type(pool.submit(int, "x").exception(60)) is ValueError
    with context.Manager() as manager:
        assert manager.list([Point(1)])[0] == Point(1)
