import anypickle
from anypickle.workers import task
from tests.core.workers.pools import context
from tests.raising import raises

with context.Pool(1) as pool:

    class Point:
        def __init__(self, x):
            self.x = x

    class Refusal(Exception):
        pass

    def refuse():
        raise Refusal

    points = pool.map_async(task(lambda x: [Point(x)]), range(4), 2).get(60)
    assert [(type(p), p.x) for (p,) in points] == [(Point, x) for x in range(4)]
    with raises(Refusal):
        pool.apply_async(task(refuse)).get(60)

queue = context.Queue()
from anypickle import current_backend

report = task(lambda: queue.put(current_backend().name))
for _ in range(2):
    process = context.Process(target=report)
    process.start()
    assert queue.get(timeout=60) == anypickle.current_backend().name
    process.join(60)
