import copy
import pickle
import sys
import threading
import time
import types

import pytest

import anypickle
from anypickle import pipes
from anypickle.pipes import Pipe, PipeError, profile, source, traverse
from tests.core.pipes import stages

every_style = pytest.mark.parametrize(
    "stage", [stages.Twice, stages.Numbered, stages.Take, stages.Running, lambda p: p.map(str)]
)


@every_style
def test_it_counts_and_has_one_live_iterator(stage):
    pipe = stage(source(range(3)))
    assert (pipe.status, pipe.yielded) == ("not started", 0)
    unused, old = iter(pipe), iter(pipe)
    first = next(old)
    assert (pipe.status, pipe.yielded, copy.deepcopy(pipe).status) == ("iterating", 1, "restored")
    new = iter(pipe)
    assert (pipe.yielded, next(new)) == (0, first)
    for invalid in unused, old:
        with pytest.raises(PipeError, match=rf"{type(pipe).__name__}\(.*fork"):
            next(invalid)
    assert len(list(new)) + 1 == pipe.yielded >= 3


def test_next_on_the_pipe_itself_counts_too():
    pipe = stages.Take(source("abc"))
    assert (next(pipe), next(pipe), pipe.yielded) == ("a", "b", 2)
    assert next(copy.deepcopy(pipe)) == "c"


def test_one_pipe_in_two_places_suggests_fork():
    pipe = source([1, 2])
    with pytest.raises(PipeError, match="fork"):
        list(pipe.zip(pipe.map(str)))


@pytest.mark.parametrize("split", [lambda p: p.fork(2), lambda p: p.demux(2, lambda n: n % 2)])
def test_a_branchs_second_iterator_resets_its_sibling(split):
    left, right = split(source(range(6)))
    lefts, rights = iter(left), iter(right)
    firsts = next(lefts), next(rights)
    again = iter(left)
    for invalid in lefts, rights:
        with pytest.raises(PipeError, match=r"Branch.*fork"):
            next(invalid)
    assert (next(again), next(iter(right)), next(again) > 0) == (*firsts, True)


def test_branches_share_each_epoch():
    left, right = source(range(9)).shuffle(seed=1).fork(2)
    first = list(left)
    assert first == list(right) != list(right) == list(left)
    for branch in left, right:
        branch.set_epoch(0)
        assert list(branch) == first
    assert list(left) != first


@every_style
def test_an_exception_gets_one_note(stage):
    def invert(number):
        return 1 / number

    with pytest.raises(ZeroDivisionError) as caught:
        list(stage(source([1, 0]).map(invert).batch(1)))
    assert caught.value.__notes__ == ["Raised in the pipe stage Map(fn=invert)"]
    assert "division" in caught.value.args[0]
    with pytest.raises(TypeError) as caught:
        list(stage(stages.Repeat(source([1]), times="x")))
    assert caught.value.__notes__ == ["Raised in the pipe stage Repeat(times='x')"]


def test_a_functions_stop_iteration_is_not_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(source([iter([])]).map(next))


def test_a_failure_is_not_the_end_for_the_other_branch():
    left, right = source([1, 0, 2]).map(lambda n: 2 // n).fork(2)
    with pytest.raises(ZeroDivisionError):
        list(left)
    items = iter(right)
    assert next(items) == 2
    with pytest.raises(ZeroDivisionError):
        next(items)


class Echo(Pipe):
    def __iter__(self):
        heard = None
        try:
            while True:
                try:
                    heard = yield heard
                except KeyError:
                    heard = "caught"
        finally:
            self.is_closed = True


def test_send_throw_and_close_reach_a_generator():
    pipe = Echo()
    for watching in profile(pipe), threading.Lock():
        with watching:
            items, pipe.is_closed = iter(pipe), False
            assert (next(items), items.send(1), items.throw(KeyError())) == (None, 1, "caught")
            items.close()
        assert (pipe.yielded, pipe.is_closed) == (3, True)


@pytest.mark.parametrize(
    "stage",
    [
        stages.Twice,
        stages.Take,
        stages.Unique,
        lambda p: p.shuffle(2).batch(1).unbatch().concat(source([])),
        lambda p: p.fork(2)[0],
        lambda p: Pipe.zip(*stages.Twice(p).fork(2)),
        lambda p: source([p]).flat_map(iter),
    ],
)
def test_leaving_a_loop_closes_the_file(tmp_path, stage):
    (tmp_path / "data").write_text("a\n" * 9)
    lines = pipes.lines(tmp_path / "data")
    pipe = stage(lines)
    for _ in pipe:
        file = lines._file
        assert not file.closed
        break
    assert file.closed


def test_profile_gives_each_stage_its_own_time():
    def slow(item):
        time.sleep(0.02)
        return item

    pipe = source(range(4)).map(slow).batch(3)
    start = time.perf_counter()
    with profile(pipe) as rows:
        list(pipe)
    elapsed = time.perf_counter() - start
    list(pipe)
    assert [row.items for row in rows] == [4, 4, 2]
    assert 0.08 <= rows[1].seconds <= sum(row.seconds for row in rows) <= elapsed
    assert str(rows).splitlines()[2].endswith("Map(fn=slow)")


class Hides(anypickle.Serializable):
    """Only its state shows the pipe."""

    def __init__(self, pipe):
        self.get = lambda: pipe

    def __getstate__(self):
        return [self.get()]


def test_traverse_finds_pipes_in_containers_and_prints_a_tree():
    left, right = source([1]).map(lambda x: x).fork(2)
    pipe = stages.Repeat(left)
    pipe.more = types.SimpleNamespace(lock=threading.Lock(), held=(Hides(right), pipe))
    with anypickle.backend("pickle"), anypickle.state_hook(lambda *_: pytest.fail("asked")):
        graph = traverse(pipe)
    assert (graph.pipe, graph.inputs[1].pipe, len(graph)) == (pipe, right, 6)
    assert str(graph).splitlines() == [
        "Repeat(times=2)",
        "|- Branch(0 of fork)",
        "|  `- Fork(n=2, buffer_size=1000)",
        "|     `- Map(fn=<lambda>)",
        "|        `- Source(data=[1])",
        "`- Branch(1 of fork)",
        "   `- Fork(n=2, buffer_size=1000) (as above)",
    ]


def test_traverse_is_safe_while_another_thread_pickles():
    pipe, done, sizes = stages.Repeat(source([1, 2])), threading.Event(), set()
    next(iter(pipe))

    def walk():
        while not done.is_set():
            sizes.add(len(traverse(pipe)))

    thread, interval = threading.Thread(target=walk), sys.getswitchinterval()
    thread.start()
    try:
        sys.setswitchinterval(1e-5)  # each hash lets go of the GIL, and would wait 5 ms for it
        assert all(list(pickle.loads(pickle.dumps(pipe))) == [2, 1, 2] for _ in range(100))
    finally:
        sys.setswitchinterval(interval)
        done.set()
        thread.join(60)
    assert sizes == {2}


class OwnState(stages.Twice):
    def __getstate__(self):
        return [self.source]

    def __setstate__(self, state):
        (self.source,) = state


class OwnReduce(stages.Twice):
    def __reduce__(self):
        return OwnReduce, (self.source,)


@pytest.mark.parametrize("stage", [OwnState, OwnReduce])
def test_a_stage_that_pickles_itself_keeps_its_position(pickle_backend, stage):
    pipe, seen = stage(source("ab")), []
    next(iter(pipe))
    with anypickle.state_hook(lambda obj, state: seen.append(type(obj).__name__)):
        data = anypickle.dumps(pipe)
    assert list(anypickle.loads(data)) == ["a", "b", "b"]
    assert seen == [stage.__name__, "Source"]
