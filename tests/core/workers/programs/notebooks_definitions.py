import dataclasses
import xml.dom.minidom

import anypickle
from tests.core.workers.pools import new_pool

scale = 2


def times(n):
    return n * scale


@dataclasses.dataclass
class Point:
    x: int
    offset = 0

    def size(self):
        return times(self.x) + self.offset


class Refusal(Exception):
    pass


def refuse():
    raise Refusal("no")


def fib(n, base=1):
    return base if n < 2 else fib(n - 1) + fib(n - 2)


with new_pool() as pool:

    def run(*call):
        return pool.submit(*call).result(60)

    assert run(lambda: {"all": [Point(1)]}) == {"all": [Point(1)]}
    assert list(pool.map(Point, range(3), chunksize=2)) == [Point(0), Point(1), Point(2)]
    assert run(lambda p: isinstance(p, Point), Point(1))
    assert type(pool.submit(refuse).exception(60)) is Refusal
    assert run(fib, 5) == 8
    if anypickle.current_backend().name != "dill":  # which forgets submodules
        assert run(lambda: xml.dom.minidom.__name__) == "xml.dom.minidom"
    assert run(Point(3).size) == 6

    scale, Point.offset = 10, 1
    assert run(Point(3).size) == 31

    def times(n):
        return -n

    assert (run(times, 1), run(Point(3).size)) == (-1, -2)

    class Late(Point):
        def size(self):
            return super().size() * 100

    assert run(Late(3).size) == -200
    assert type(run(Late, 1)) is Late
    assert run(lambda: lambda: times(scale))() == -10
