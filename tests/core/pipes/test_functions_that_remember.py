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


EXACT = [
    "v = collections.defaultdict(lambda: len(v)); f = lambda x: v[x]",
    "seen = set(); add = seen.add; f = lambda x: x in seen or add(x)",
    "seen = set(); new = lambda s, x: x in s or s.add(x); f = lambda x: new(seen, x)",
    "r = {'a': random.Random(1)}; f = lambda x: r['a'].random()",
    "draw = random.Random(1).random; f = lambda x: draw()",
    "b = bytearray(9)\ndef f(x): b[x] += 1; return b[x]",
    "class F:\n n = 0\n def __call__(s, x): F.n += 1; return s.n\nf = F()",
    "class B:\n n = 0\n def __call__(s, x): s.n += 1; return s.n\n"
    "class F(B):\n def __call__(s, x): return super().__call__(x)\nf = F()",
    "h = None\ndef f(x): global h; h = h or collections.deque([], 2); h.append(x); return sum(h)",
    "c = None\ndef f(x): global c; c = c or collections.Counter(); c[x] += 1; return c[x]",
]
NAMED = [
    "c = itertools.cycle('abcd'); f = lambda x: next(c)",
    "big = [0] * 5000\ndef f(x): big[0] += 1; return big[0]",
    "d = fractions.Fraction()\ndef f(x): global d; d += x; return d",
]


def pipe_of(code):
    namespace = {"__name__": "__main__"}
    exec(f"import collections, fractions, itertools, random\n{code}", namespace)
    return source([3, 1, 3, 2, 1, 5, 2, 3]).map(namespace["f"])


@pytest.mark.parametrize("code", EXACT + NAMED)
def test_a_state_is_exact_or_names_what_it_lacks(code):
    pipe, fresh = pipe_of(code), pipe_of(code)
    items = iter(pipe)
    list(itertools.islice(items, 3))
    state = json.loads(json.dumps(pipe.state_dict()))
    if code in NAMED:
        with pytest.warns(RuntimeWarning, match=f"had changed fn.{code.split()[0]},"):
            fresh.load_state_dict(state)
    else:
        fresh.load_state_dict(state)
        assert list(fresh) == list(items)


def test_a_function_that_goes_by_name_gets_its_globals_back(site):
    site.write("numbering.py", "n = 0\ndef number(x):\n global n\n n += 1\n return n")
    site.run("""
        import anypickle.checkpoint, anypickle.pipes, numbering
        pipe = anypickle.pipes.source("abc").map(numbering.number)
        next(items := iter(pipe))
        anypickle.checkpoint.save(pipe, "pipe")
    """)
    assert site.run("import anypickle.checkpoint as c; print(list(c.load('pipe')))") == "[2, 3]"


def test_a_tally_is_left_alone():
    calls, by_item = 0, {}.fromkeys(range(4), 0)

    def counted(item):
        nonlocal calls
        calls += 1
        by_item[item] += 1
        return item

    pipe, fresh = (source(range(4)).map(counted) for _ in range(2))
    next(iter(pipe))
    calls = by_item[0] = 0
    state = pipe.state_dict()
    calls = by_item[0] = 7
    fresh.load_state_dict(state)
    assert (calls, by_item[0], "memory" in state["positions"][-1]) == (7, 7, False)


def test_what_the_loop_has_changed_outlasts_a_replay():
    settings = {"scale": 1}
    pipe = stages.Twice(source(range(1, 4)).map(lambda n: n * settings["scale"]))
    items = iter(pipe)
    next(items), next(items)
    settings["scale"] = 10
    assert (list(copy.deepcopy(pipe)), settings) == (list(items), {"scale": 10})
