"""A pipe that is saved after an exception or Ctrl-C goes on with the item that was in work."""

import itertools
import signal

import pytest

from anypickle.pipes import Pipe, PipeError, source
from tests.support import program


def branches(fn, pipe):
    even, odd = pipe.demux(2, lambda n: fn(n) % 2, remember=False)
    return even.zip(odd)


SHAPES = {
    "map": lambda fn, pipe: pipe.map(fn, remember=False).shuffle(4, seed=1).batch(5),
    "filter": lambda fn, pipe: pipe.filter(fn, remember=False),
    "flat_map": lambda fn, pipe: pipe.flat_map(lambda n: [n, fn(n)], remember=False),
    "lazy": lambda fn, pipe: pipe.flat_map(lambda n: map(fn, [n, n]), remember=False),
    "groupby": lambda fn, pipe: pipe.groupby(lambda n: fn(n) % 3, group_size=2, remember=False),
    "zip": lambda fn, pipe: source(range(12)).zip(pipe.map(fn, remember=False)),
    "mux": lambda fn, pipe: source(range(12)).mux(pipe.map(fn, remember=False)),
    "demux": branches,
}


@pytest.mark.parametrize("kind", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_exception_from_any_call_of_a_function(shape, kind):
    expected = list(SHAPES[shape](int, source(range(12))))
    for failing_call in range(12):

        def fail_once(n, calls=itertools.count(-failing_call)):  # noqa: B008
            if next(calls) == 0:
                raise kind
            return n

        pipe, found = SHAPES[shape](fail_once, source(range(12))), []
        with pytest.raises(kind):
            found.extend(pipe)
        resumed = SHAPES[shape](int, source(range(12)))
        resumed.load_state_dict(pipe.state_dict())
        assert found + list(resumed) == expected


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_ctrl_c_anywhere(site):
    site.run_cell(program("interrupted_anywhere"))


class Inverse(Pipe):
    def __init__(self, numbers):
        self.numbers = numbers

    def __iter__(self):
        return (1 / n for n in self.numbers)

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_a_users_stage_that_has_lost_an_item_refuses():
    pipe = Inverse(source([1, 0, 2]))
    with pytest.raises(ZeroDivisionError):
        list(pipe)
    with pytest.raises(PipeError, match="would be lost"):
        pipe.state_dict()
