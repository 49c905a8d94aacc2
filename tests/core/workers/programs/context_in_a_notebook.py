import dataclasses
import os

from anypickle import current_backend, workers

context, STEP = workers.get_context(os.environ["START_METHOD"]), 10


@dataclasses.dataclass
class Point:
    x: int

    def moved(self):
        return Point(self.x + STEP)


def relay(receive, send):
    point, function = receive()
    send((function(point.moved()), lambda: point, current_backend().name))


def check(send, receive, *channels):
    process = context.Process(target=relay, args=channels, daemon=True)
    process.start()
    send((Point(1), lambda point: [point]))
    points, function, name = receive()
    assert (points, function(), name) == ([Point(11)], Point(1), current_backend().name)
    process.join(60)
    assert process.exitcode == 0


for make in context.Queue, context.JoinableQueue, context.SimpleQueue:
    there, back = make(), make()
    check(there.put, back.get, there.get, back.put)
ours, theirs = context.Pipe()
check(ours.send, ours.recv, theirs.recv, theirs.send)


class Worker(context.Process):
    def __init__(self, queue, function):
        super().__init__(daemon=True)
        self.queue, self.function = queue, function

    def run(self):
        self.queue.put(self.function())


def make_class():
    @dataclasses.dataclass
    class Local:
        n: int

    return Local


queue, local = context.Queue(), make_class()
Worker(queue, lambda: local(STEP)).start()
made = queue.get(timeout=60)
assert made == local(10) or (made.n, current_backend().name) == (10, "dill")


def keep(given):
    global kept
    kept = given


with context.Pool(2, keep, (queue,)) as pool:
    points = [Point(n) for n in range(5)]
    moved = [point.moved() for point in points]
    assert pool.map(lambda point: point.moved(), points) == moved
    assert pool.starmap(lambda a, b: Point(a + b), [(1, 2), [3, 4]]) == [Point(3), Point(7)]
    assert list(pool.imap(Point.moved, points)) == list(pool.imap(Point.moved, points, 2)) == moved
    assert sorted(pool.imap_unordered(lambda point: point.x, iter(points))) == list(range(5))
    assert pool.apply(lambda *, n: lambda: n, kwds={"n": Point(1)})() == Point(1)
    pool.apply(lambda: kept.put(Point(STEP)))
    assert queue.get(timeout=60) == Point(10)
    STEP = 20
    assert pool.apply(Point(0).moved) == Point(20)
