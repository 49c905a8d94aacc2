import copy
import functools
import itertools
import json
import pickle

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import anypickle
from anypickle.pipes import Pipe, PipeError, fast_forward, source
from tests.core.pipes import stages
from tests.support import ROOT, by_value_backends, check_loaded, needs, python

STEPS = [
    lambda p: p.map(repr),
    lambda p: p.map(stages.jittered, seed=3),
    lambda p: p.filter(stages.is_kept),
    lambda p: p.flat_map(stages.several),
    lambda p: p.batch(3),
    lambda p: p.batch(2, drop_last=True).unbatch(),
    lambda p: p.shuffle(4, seed=5),
    lambda p: p.shuffle(100, seed=6),
    lambda p: p.shard(2, 1),
    lambda p: p.groupby(stages.third, buffer_size=4, group_size=3, guaranteed_group_size=1),
    lambda p: p.concat(source([7, 8]), p),
    lambda p: p.shuffle(3, seed=1).concat(p.batch(2)),
    *(stages.Twice, stages.Repeat, stages.Numbered, stages.Take, stages.Sample),
    *(stages.Running, stages.StartsFrom, stages.Lifelong, stages.Unique, stages.Delegating),
    # Functions that remember.
    lambda p: p.map(stages.Counting()),
    lambda p: p.filter(stages.Noisy().is_new),
    lambda p: p.flat_map(stages.Noisy().several),
    lambda p: p.map(functools.partial(stages.running_total, {})),
    lambda p: stages.Twice(p.map(stages.Counting()).shuffle(2, seed=1)),
    lambda p: stages.Numbered(p.filter(stages.Noisy().is_new)),
]
# These make a second pass, which on a branch would reset its sibling.
SINGLE_PASS = [step for index, step in enumerate(STEPS) if index not in (10, 11, 13)]
SPLITS = [
    lambda p: p.fork(2, None),
    lambda p: p.demux(2, stages.third_or_none, drop_none=True, buffer_size=None),
]
JOINS = [Pipe.zip, Pipe.mux, Pipe.concat]


def plans(steps, depth):
    """Lists of steps, and of (split, left plan, right plan, join)."""
    step = st.sampled_from(steps)
    if depth:
        side = plans(SINGLE_PASS, depth - 1)
        step |= st.tuples(st.sampled_from(SPLITS), side, side, st.sampled_from(JOINS))
    return st.lists(step, max_size=3)


def build(plan, pipe):
    for step in plan:
        if type(step) is tuple:
            left, right = step[0](pipe)
            pipe = step[3](build(step[1], left), build(step[2], right))
        else:
            pipe = step(pipe)
    return pipe


def by_state_dict(pipe, make):
    fresh = make()
    fresh.load_state_dict(pickle.loads(pickle.dumps(pipe.state_dict())))
    return fresh


WAYS = [
    by_state_dict,
    lambda pipe, _: anypickle.loads(anypickle.dumps(pipe)),
    lambda pipe, _: pickle.loads(pickle.dumps(pipe)),
    lambda pipe, _: copy.deepcopy(pipe),
]


def test_any_graph_resumes_anywhere(pickle_backend):
    # The backend matters to only one of the ways, so one backend gets most of the examples.
    count = 150 if pickle_backend.name == "auto" else 20
    check = given(plans(STEPS, 2), st.integers(0, 9), st.data())(check_resumes)
    settings(max_examples=count, suppress_health_check=list(HealthCheck))(check)()


def check_resumes(plan, size, data):
    def make():
        return build(plan, source(range(size)).shuffle(3, seed=0))

    unbroken = make()
    epochs = [list(unbroken) for _ in range(3)]
    pipe, first = make(), data.draw(st.integers(0, 1))
    for _ in range(first):
        list(pipe)
    rest = epochs[first]
    for _ in range(data.draw(st.integers(1, 3))):
        cut, original = data.draw(st.integers(-1, len(rest) + 1)), None
        if cut >= 0 or pipe.status == "iterating":  # or else it is saved again with no loop begun
            original = iter(pipe)
            assert list(itertools.islice(original, max(cut, 0))) == rest[: max(cut, 0)]
            rest = rest[max(cut, 0) :]
            if data.draw(st.booleans()):
                original.close()
                original = None
        pipe = data.draw(st.sampled_from(WAYS))(pipe, make)
        assert original is None or list(original) == rest
    assert list(pipe) == rest
    assert [list(pipe) for _ in epochs[first + 1 :]] == epochs[first + 1 :]


@by_value_backends
@pytest.mark.parametrize("dumps", [anypickle.dumps, pickle.dumps], ids=["anypickle", "pickle"])
def test_lambdas_and_a_local_stage_go_on_in_a_new_process(capable_backend, dumps):
    class Negate(Pipe):
        def __init__(self, source):
            self.source = source

        def __iter__(self):
            return (-item for item in self.source)

    left, right = (
        source(range(50)).shuffle(10).map(lambda x, rng: x + rng.random(), rng=True).fork(2)
    )
    pipe = Negate(left).zip(right.map(lambda x: x * 2)).batch(4)
    items = iter(pipe)
    next(items), next(items)
    data = dumps(pipe)
    expected = [list(items), list(pipe)]
    check_loaded(data, f"assert x.status == 'restored' and [list(x), list(x)] == {expected}")
    check_loaded(dumps(Negate(source([1]))), "assert list(x.batch(1)) == [[-1]]")


def test_an_unseeded_shuffle_resumes_from_json():
    def make():
        return source(range(30)).shuffle(8).batch(2)

    pipe, other = make(), make()
    items = iter(pipe)
    next(items)
    other.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
    assert [list(other), list(other)] == [list(items), list(pipe)]
    assert list(make()) != list(make())


@pytest.mark.parametrize("way", [copy.deepcopy, lambda pair: pickle.loads(pickle.dumps(pair))])
def test_branches_that_are_read_apart(way):
    def make():
        left, right = source(range(8)).shuffle(4, seed=1).fork(2, 8)
        return stages.Twice(left), right.batch(3)

    expected = [list(pipe) for pipe in make() * 2]
    left, right = make()
    list(left), list(right)
    assert next(iter(left)) == expected[2][0]
    left, right = way((left, right))
    assert (list(right), list(left)) == (expected[3], expected[2][1:])


def test_a_replay_on_one_branch_leaves_the_lasting_state_above_the_fork():
    def make():
        left, right = stages.Lifelong(source(range(2))).fork(2, None)
        near, far = right.fork(2, None)
        return stages.Twice(left).zip(near, far.batch(3))

    pipe = make()
    next(items := iter(pipe))
    resumed = by_state_dict(pipe, make)
    assert [list(resumed), list(resumed)] == [list(items), list(pipe)]


def test_a_branch_that_is_saved_alone_waits_for_no_other():
    left, right = source(range(9)).fork(2, 1)
    next(zip(left, right, strict=True))
    assert list(pickle.loads(pickle.dumps(left))) == list(range(1, 9))


def test_resuming_calls_no_function_again_and_reads_no_item_again():
    calls = []

    class Rows:
        def __len__(self):
            return 10**12

        def __getitem__(self, index):
            calls.append(index)
            return index

    def make():
        rows = source(Rows()).flat_map(lambda n: calls.append(n) or [n, n])
        return stages.Running(rows.filter(lambda n: calls.append(n) or True))

    pipe, other = make(), make()
    items = iter(pipe)
    assert list(itertools.islice(items, 101))[-1] == (101, 50)
    other.load_state_dict(pipe.state_dict())
    calls.clear()
    assert (next(iter(other)), calls) == ((102, 50), [50])


def test_a_save_draws_nothing_from_a_lazy_expansion():
    pipe = source(["aabbc"]).flat_map(itertools.groupby).map(lambda pair: "".join(pair[1]))
    saved = [(item, copy.deepcopy(pipe)) for item in pipe]
    assert [(item, list(rest)) for item, rest in saved[:2]] == [("aa", ["bb", "c"]), ("bb", ["c"])]


def test_a_stage_that_passes_its_state_on_does_not_freeze_the_shuffle():
    plain, wrapped = numbers(), stages.Delegating(numbers())
    assert [list(wrapped), list(wrapped)] == [list(plain), list(plain)]


def test_a_source_that_gives_other_items_when_read_again_is_refused():
    class Rotating:
        turns = itertools.count()

        def __iter__(self):
            return iter(range(next(self.turns), 9))

    pipe = source(Rotating())
    next(iter(pipe))
    with pytest.raises(PipeError, match="the same items"):
        list(copy.deepcopy(copy.deepcopy(pipe)))


def test_keywords_count_among_the_settings():
    class Options(stages.Twice):
        def __init__(self, *inputs, **options):
            super().__init__(*inputs)

    with pytest.raises(PipeError, match="k=2"):
        Options(numbers(), k=3).load_state_dict(Options(numbers(), k=2).state_dict())


def test_a_state_is_a_snapshot():
    def make():
        return source(range(4)).map(lambda n: [n]).shuffle(9, seed=0).map(lambda row: row.pop())

    pipe = make()
    items = iter(pipe)
    next(items)
    state, rest = pipe.state_dict(), list(items)
    for other in make(), make():
        other.load_state_dict(state)
        assert list(other) == rest


def numbers(size=20, seed=1, batch=2, repeat=2):
    return stages.Repeat(source(range(size)).shuffle(4, seed=seed), repeat).batch(batch)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (numbers(size=21).state_dict(), "Source, has length=21 in the state, and length=20 here"),
        (numbers(seed=None).state_dict(), "seed=None"),
        (numbers(batch=3).state_dict(), "stage 4, Batch, has batch_size=3"),
        (numbers(repeat=3).state_dict(), "times=3"),
        (numbers().map(len).state_dict(), "Batch, Map, and this pipe has"),
        ({**numbers().state_dict(), "format": 3}, "Upgrade"),
        ({**numbers().state_dict(), "positions": [{}] * 4}, "not what"),
        ({}, "not what"),
        (None, "not what"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_pipelines_state_is_refused_and_changes_nothing(state, words):
    pipe = numbers()
    items = iter(pipe)
    first = next(items)
    with pytest.raises(PipeError, match=words):
        pipe.load_state_dict(state)
    assert [first, *items] == list(numbers())


def test_a_stage_that_refuses_its_state_changes_nothing():
    pipe = stages.Lifelong(stages.Running(source("abc").batch(1)))
    items = iter(pipe)
    next(items)
    for position in 1, 3:
        state = pipe.state_dict()
        state["positions"][2]["own"], state["positions"][position]["own"] = [{"seen": 9}], [{}]
        with pytest.raises(PipeError, match="cannot take its state: KeyError"):
            pipe.load_state_dict(state)
    assert next(items) == (2, (2, ["b"]))


def test_restoring_twice_is_an_error():
    pipe, state = numbers(), numbers().state_dict()
    for again in lambda: pipe.load_state_dict(state), lambda: fast_forward(pipe, 1):
        pipe.load_state_dict(state)
        with pytest.raises(PipeError, match="already restored"):
            again()
        assert list(pipe) == list(numbers())


@pytest.mark.parametrize("make", [numbers, lambda: stages.Take(numbers(), 20)])
def test_fast_forward(make):
    expected = list(make())
    for n in 0, 3, 20:
        pipe = fast_forward(make(), n)
        assert (pipe.status, pipe.yielded) == ("restored", n)
        assert list(copy.deepcopy(pipe)) == list(pipe) == expected[n:]
        assert len(list(pipe)) == 20
    pipe = make()
    with pytest.raises(PipeError, match=r"item 21 .* ends after 20"):
        fast_forward(pipe, 21)
    assert next(iter(pipe)) == expected[0]
    assert list(fast_forward(pipe, 2)) == expected[2:]
    fast_forward(pipe, 2).set_epoch(0)
    assert list(pipe) == expected


def test_set_epoch_selects_a_shuffle_and_keeps_a_restored_position():
    pipe = numbers()
    epochs = [list(pipe) for _ in range(3)]
    assert len({repr(half) for epoch in epochs for half in (epoch[:10], epoch[10:])}) == 6
    pipe.set_epoch(1)
    next(iter(pipe))
    resumed, moved = copy.deepcopy(pipe), copy.deepcopy(pipe)
    resumed.set_epoch(1)
    moved.set_epoch(0)
    assert (resumed.epoch, list(resumed), list(resumed)) == (1, epochs[1][1:], epochs[2])
    assert list(moved) == epochs[0]


def test_a_new_stage_goes_on_from_a_restored_pipe_but_not_from_a_peeked_one():
    pipe = source(range(4))
    next(iter(pipe))
    restored = stages.Twice(copy.deepcopy(pipe))
    assert next(iter(copy.deepcopy(restored))) == next(iter(restored)) == 1
    assert list(copy.deepcopy(restored)) == [1, 2, 2, 3, 3]
    assert list(copy.deepcopy(pipe.map(abs))) == [0, 1, 2, 3]


class OneShot:
    def __init__(self):
        self.items = iter([1, 2, 3])

    def __iter__(self):
        return self.items


def test_a_one_shot_iterator_is_refused():
    for data in iter([1]), (n for n in [1]):
        with pytest.raises(PipeError, match="one-shot"):
            source(data)
    with pytest.raises(PipeError, match="sorted"):
        source({"a"})
    for pipe in source(OneShot()), stages.Twice(iter([1, 2])):
        next(iter(pipe))
        with pytest.raises(PipeError, match="one-shot"):
            list(copy.deepcopy(pipe))


@needs("numpy")
def test_a_replayed_stage_with_numpys_generators():
    import numpy

    class Noise(Pipe):
        def __init__(self):
            self.new, self.old = numpy.random.default_rng(1), numpy.random.RandomState(1)

        def __iter__(self):
            return ((self.new.random(), self.old.rand()) for _ in range(3))

    pipe, other = Noise(), Noise()
    list(pipe)
    items = iter(pipe)
    next(items)
    other.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
    assert [list(other), list(other)] == [list(items), list(pipe)]


def test_the_training_example(tmp_path):
    assert "the same weights" in python(ROOT / "examples/resume_training.py", cwd=tmp_path)
