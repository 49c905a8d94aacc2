import sys

import pytest

from anypickle.pipes import Pipe, PipeError, functional, source
from tests.core.pipes import stages
from tests.support import needs


def upto(count):
    return source(range(count))


@pytest.mark.parametrize(
    ("pipe", "expected", "has_length"),
    [
        (source({"a": 1}), ["a"], True),
        (source(upto(2)), [0, 1], True),
        (upto(3).map(str), ["0", "1", "2"], True),
        (upto(3).filter(bool), [1, 2], False),
        (upto(3).flat_map(range), [0, 0, 1], False),
        (upto(2).flat_map(lambda n: upto(2)), [0, 1, 0, 1], False),
        (upto(5).batch(2), [[0, 1], [2, 3], [4]], True),
        (upto(5).batch(2, drop_last=True), [[0, 1], [2, 3]], True),
        (upto(3).batch(2).batch(2).unbatch(), [[0, 1], [2]], False),
        (source([[[1], 2], (3,)]).unbatch(-1), [1, 2, (3,)], False),
        (upto(3).shuffle(enabled=False), [0, 1, 2], True),
        (upto(8).shard(3, 1), [1, 4, 7], True),
        (upto(2).concat(upto(0), upto(1)), [0, 1, 0], True),
        (upto(3).zip(source("ab")), [(0, "a"), (1, "b")], True),
        (upto(3).mux(source("ab")), [0, "a", 1, "b"], True),
        (upto(3).fork(2)[1], [0, 1, 2], True),
        (upto(5).demux(2, lambda n: n % 2)[1], [1, 3], False),
        (upto(5).groupby(lambda n: n % 2), [[0, 2, 4], [1, 3]], False),
        (upto(5).groupby(lambda n: n % 2, group_size=2), [[0, 2], [1, 3], [4]], False),
        (upto(5).groupby(lambda n: n % 2, buffer_size=3), [[0, 2], [1, 3], [4]], False),
        (upto(4).groupby(str, buffer_size=2, group_size=2, drop_remaining=True), [[3]], False),
    ],
    ids=lambda value: repr(value) if isinstance(value, Pipe) else "",
)
def test_meanings(pipe, expected, has_length):
    assert list(pipe) == list(pipe) == expected
    if has_length:
        assert len(pipe) == len(expected)
    else:
        with pytest.raises(TypeError, match="not known"):
            len(pipe)


def test_what_only_has_an_index():
    class Squares:
        def __getitem__(self, index):
            return [0, 1, 4][index]

    assert list(source(Squares())) == [0, 1, 4]


def test_a_shuffle_is_fair():
    pipe = upto(3).shuffle(seed=0)
    orders = [tuple(pipe) for _ in range(600)]
    assert len(set(orders)) == 6
    assert all(70 < orders.count(order) < 130 for order in set(orders))


def test_maps_generator_differs_by_item_epoch_and_shard():
    def draws(index):
        pipe = upto(4).shard(2, index).map(lambda _, rng: rng.random(), seed=1)
        return [*pipe, *pipe]

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1)}) == 8


@pytest.mark.parametrize(
    ("pipe", "fits"),
    [
        (lambda size: upto(5).fork(2, buffer_size=size)[0], 5),
        (lambda size: upto(9).demux(3, lambda n: n % 3, buffer_size=size)[0], 6),
        (lambda size: upto(6).groupby(lambda n: n % 3, buffer_size=size, group_size=2), 4),
    ],
)
def test_an_overflow_says_what_to_raise(pipe, fits):
    assert list(pipe(fits))
    with pytest.raises(PipeError, match="Raise buffer_size"):
        list(pipe(fits - 1))


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: source(3), TypeError, "index or iterate"),
        (lambda: upto(1).map(3), TypeError, "must be a function"),
        (lambda: upto(1).batch(0), ValueError, "batch_size"),
        (lambda: upto(1).shard(2, 2), ValueError, "from 0 to 1"),
        (lambda: upto(1).zip([1]), TypeError, r"source\(\)"),
        (lambda: upto(1).groupby(str, guaranteed_group_size=1), ValueError, "needs a group_size"),
        (lambda: upto(1).groupby(str, buffer_size=1, group_size=2), ValueError, "more than"),
        (lambda: list(upto(1).unbatch()), TypeError, "expected a batch"),
        (lambda: list(upto(1).demux(1, lambda _: None)[0]), ValueError, "drop_none"),
        (lambda: list(upto(1).demux(2, lambda _: -1)[0]), ValueError, "gave -1"),
        (lambda: upto(1).set_epoch(-1), ValueError, "negative"),
        (lambda: iter(Pipe()), TypeError, "must define __iter__"),
        (lambda: type("Half", (Pipe,), {"state_dict": dict})(), TypeError, "both"),
        (lambda: functional("map")(stages.Twice), ValueError, "taken"),
        (lambda: functional("fine")(dict), TypeError, "subclass of Pipe"),
        (lambda: functional(stages.Twice), ValueError, "needs a name"),
    ],
)
def test_mistakes(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_functional_and_a_cell_that_is_run_again(site):
    site.run("""
        import sys
        from anypickle.pipes import Pipe, functional, source
        for step in 1, 2:
            @functional("add")
            class Add(Pipe):
                def __init__(self, source, amount): self.source, self.amount = source, amount
                def __iter__(self): return (n + step * self.amount for n in self.source)
        assert list(source([1]).add(amount=5).batch(1)) == [[11]]
        with raises(ValueError, "taken by <class '__main__.Add'>"):
            functional("add")(type("Other", (Add,), {}))
        assert not {"torch", "numpy", "cloudpickle"} & sys.modules.keys()
    """)


@pytest.mark.engines
@needs("torch")
@pytest.mark.parametrize("guaranteed", [1, 2, 3])
def test_groupby_and_mux_agree_with_torch(site, guaranteed):
    site.run(f"""
        from anypickle.pipes import source
        from torch.utils.data.datapipes.iter import IterableWrapper
        def outputs(make):
            options = dict(buffer_size=6, group_size=3, guaranteed_group_size={guaranteed})
            groups = make(range(60)).groupby(lambda n: n * n % 11, drop_remaining=True, **options)
            return list(map(list, groups)), list(make(range(4)).mux(make("ab"), make("xyz")))
        assert outputs(source) == outputs(IterableWrapper)
    """)


def test_groupby_does_not_look_at_every_group_for_each_item():
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1
        return count

    def steps(size):
        nonlocal calls
        calls, before = 0, sys.getprofile()
        sys.setprofile(count)
        try:
            groups = list(source(range(4 * size)).groupby(int, buffer_size=size))
        finally:
            sys.setprofile(before)
        assert groups == [[n] for n in range(4 * size)]
        return calls

    assert steps(1000) < 15 * steps(100)
