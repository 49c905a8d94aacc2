import copy
import itertools
import json
import random
import time

import pytest

import anypickle
from anypickle.pipes import PipeError, source
from tests.core.pipes import stages


def counting_in_a_closure():
    count = 0

    def numbered(item):
        nonlocal count
        count += 1
        return count, item

    return numbered


def remembering_in_a_default():
    return lambda item, seen=[]: (seen.append(item), sum(seen))[1]


def drawing():
    generator = random.Random(3)
    return lambda item: item + generator.random()


def with_a_counter():
    ids = itertools.count()
    return lambda item: (next(ids), item)


MAKERS = [stages.Counting, counting_in_a_closure, remembering_in_a_default, drawing, with_a_counter]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("below", [source, stages.Twice], ids=["at the end", "replayed"])
@pytest.mark.parametrize("cut", [0, 3])
def test_a_resume_is_exact(make, below, cut):
    def build():
        return below(source(range(8)).map(make()))

    unbroken, pipe = build(), build()
    expected = [*unbroken, *unbroken]
    seen = list(itertools.islice(iter(pipe), cut))
    pipe = anypickle.loads(anypickle.dumps(pipe, backend="auto"))
    seen += itertools.islice(iter(pipe), 2)
    fresh = build()
    fresh.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
    assert [*seen, *fresh, *fresh] == expected


def test_a_replay_that_goes_another_way_is_refused(tmp_path):
    gate = tmp_path / "gate"
    pipe = stages.Twice(source(range(9)).filter(lambda n: n % 2 or gate.exists()))
    items = iter(pipe)
    list(itertools.islice(items, 5))
    gate.touch()
    with pytest.raises(PipeError, match=r"cannot be resumed: replayed, .* another position"):
        list(copy.deepcopy(pipe))


def test_what_is_too_large_for_a_state_is_named():
    def build():
        seen = set()
        return source(range(3000)).filter(lambda n: n not in seen and not seen.add(n))

    pipe = build()
    list(itertools.islice(iter(pipe), 2000))
    with pytest.warns(RuntimeWarning, match="had changed fn.seen, which a state cannot hold"):
        build().load_state_dict(pipe.state_dict())


def test_a_log_and_a_clock_are_no_reason_to_refuse():
    log, last = [], 0.0

    def timed(item):
        nonlocal last
        log.append(item)
        last = time.perf_counter()
        return item

    pipe = stages.Twice(source(range(4)).map(timed))
    items = iter(pipe)
    list(itertools.islice(items, 3))
    assert list(copy.deepcopy(pipe)) == list(items)
