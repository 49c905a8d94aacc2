"""Graphs of any depth load as pickle would load them if its stack had no end."""

import collections
import dataclasses
import io
import multiprocessing
import pickle
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anypickle
from anypickle import checkpoint
from anypickle.workers import ProcessPoolExecutor
from tests.samples import Ordinary
from tests.support import check_loaded, needs

# Beyond the compiled pickler's stack, which from Python 3.14 is the thread's own.
DEPTH = 30_000


class Slotted:
    __slots__ = ("next",)

    def __init__(self, rest):
        self.next = rest


class Constructed(Slotted):
    def __reduce__(self):
        return Constructed, (self.next,)


class Draining:
    def __init__(self, rest):
        self.next, self.pending = rest, [1]

    def __getstate__(self):
        taken = self.pending.pop()
        return {"next": (lambda: (lambda: self.next)())(), "pending": [taken]}


@dataclasses.dataclass(unsafe_hash=True)
class Cell:
    place: tuple
    neighbours: set = dataclasses.field(default_factory=set, compare=False, repr=False)


#: How to wrap a level, and how to unwrap it.
LINKS = {
    "list": (lambda x: [x], "x[0]"),
    "tuple": (lambda x: (x, 1.5), "x[0]"),
    "dict": (lambda x: {"k": x}, "x['k']"),
    "deque": (lambda x: collections.deque([x]), "x[0]"),
    "ordered dict": (lambda x: collections.OrderedDict(k=x), "x['k']"),
    "instance": (lambda x: Ordinary(next=x), "x.next"),
    "instance in a set": (lambda x: {Slotted(x)}, "next(iter(x)).next"),
    "slots": (Slotted, "x.next"),
    "__reduce__": (Constructed, "x.next"),
    "__getstate__ that drains": (Draining, "x.pending == [1] and x.next"),
}


def nested(link, end, depth=DEPTH):
    for _ in range(depth):
        end = link(end)
    return end


def unwrapped(x):
    while type(x) is Slotted:
        x = x.next
    return x


@pytest.mark.parametrize("kind", LINKS)
def test_a_chain_loads_with_plain_pickle(kind):
    (link, step), limit = LINKS[kind], sys.getrecursionlimit()
    data = anypickle.dumps(nested(link, "end"))
    code = f"held = x\nfor _ in range({DEPTH}): x = {step}\nassert x == 'end'"
    check_loaded(data, code, loader="pickle")
    assert sys.getrecursionlimit() == limit


def test_a_grid_of_sets_that_lead_back_to_their_members():
    grid = {(r, c): Cell((r, c)) for r in range(70) for c in range(70)}
    for (r, c), cell in grid.items():
        around = (r - 1, c), (r + 1, c), (r, c - 1), (r, c + 1)
        cell.neighbours.update(grid[place] for place in around if place in grid)
    code = (
        "assert all(p in q.neighbours for p in x.values() for q in p.neighbours) and len(x) == 4900"
    )
    check_loaded(anypickle.dumps(grid), code, loader="pickle")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(), inner)
        | st.frozensets(st.integers())
        | st.sets(st.text())
        | st.binary().map(bytearray)
        | st.sampled_from([len, type(None), ..., Ordinary, range(3), 1j, "é" * 300, "\ud800", ()])
    ),
)


@settings(max_examples=8)
@given(st.lists(VALUES, min_size=10, max_size=20), st.sampled_from([4, 5]))
def test_what_lies_beside_a_deep_part_is_written_as_usual(values, protocol):
    cycle = ([], values)
    cycle[0].append(cycle)
    deep, copy, again = pickle.loads(anypickle.dumps([nested(Slotted, 1), cycle, values], protocol))
    assert (unwrapped(deep), again) == (1, values)
    assert (copy[0][0] is copy, copy[1] is again) == (True, True)


def test_each_buffer_is_shown_once():
    first, last = (pickle.PickleBuffer(bytearray(text)) for text in (b"first", b"last"))
    shown = []
    data = anypickle.dumps([first, nested(Slotted, last)], buffer_callback=shown.append)
    assert shown == [first, last]
    assert bytes(unwrapped(anypickle.loads(data, buffers=shown)[1])) == b"last"


@needs("cloudpickle")
def test_depth_does_not_decide_whether_an_optional_part_travels():
    error = ValueError()
    error.__cause__ = KeyError(nested(Slotted, "end"))
    copy, function = anypickle.loads(anypickle.dumps([error, nested(lambda x: lambda: x, 1, 3000)]))
    assert unwrapped(copy.__cause__.args[0]) == "end"
    assert nested(lambda f: f(), function, 3000) == 1


def test_in_a_checkpoint_and_a_pool():
    chain = nested(Slotted, "end")
    checkpoint.save(chain, file := io.BytesIO())
    assert unwrapped(checkpoint.load(io.BytesIO(file.getvalue()), allow=[Slotted])) == "end"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert unwrapped(pool.submit(Slotted, chain).result(60)) == "end"


def test_a_culprit_at_the_far_end_is_named():
    with pytest.raises(anypickle.DumpError, match=r"more steps .*\.next: a threading.Lock"):
        anypickle.dumps(nested(Slotted, threading.Lock()))


def test_a_reduce_that_never_ends_is_refused_after_few_calls():
    class Endless:
        calls = 0

        def __reduce__(self):
            Endless.calls += 1
            return list, ([Endless()],)

    with pytest.raises(anypickle.DumpError, match="never ends"):
        anypickle.dumps(Endless())
    assert Endless.calls < 100_000
