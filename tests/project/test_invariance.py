"""A result must not change with what is beside the point.

That is an added `is`, a counter, a spare reference, a pause, the data's size and the way in which
a project is installed. Each test makes its cases from seeds, and runs them in one batch.
"""

import collections
import copyreg
import itertools
import random
import weakref

import pytest

import anypickle
from tests.support import needs, program

SEEDS = range(8)
CHANGES = ["is", "counter", "spare", "large", "installed"]
NAMES = ["DEFAULT", "MISSING", "AUTO", "_UNSET", "EMPTY", "current"]
LIBRARY = """
class Setting:
    def __init__(self, value): self.value = value
{name}, TEXT = Setting([1] * {size}), "".join(["<un", "set>"])
table, calls = dict.fromkeys(range({size}), 1), dict(count=0)
def is_special(value): return value {compare} {name} or value {compare} TEXT
def scaled(function):
    def wrapper():
        {counter}
        return table[0] * function()
    return wrapper
def numbering():
    seen = list(range({size}))
    def numbered(item):
        {counter}
        seen[0] += 1
        return seen[0], item
    return numbered
"""


def write_libraries(site):
    """Write a library for each seed: plain, with one change, and with a random few."""
    cases = []
    for seed in SEEDS:
        rng = random.Random(seed)
        name, value = rng.choice(NAMES), rng.randrange(2, 99)
        for changes in [], [CHANGES[seed % 5]], rng.sample(CHANGES, rng.randint(2, 5)):
            module = f"library_{len(cases)}"
            source = LIBRARY.format(
                name=name,
                size=20_000 if "large" in changes else 20,
                compare="is" if "is" in changes else "==",
                counter="calls['count'] += 1" if "counter" in changes else "pass",
            )
            site.write(f"{module}.py", source)
            if "installed" in changes:
                site.write(f"{module}-1.dist-info/RECORD", f"{module}.py,,")
                site.write(f"{module}-1.dist-info/METADATA", f"Name: {module}\nVersion: 1")
            cases.append((module, name, value, "spare" in changes))
    site.write("cases.py", f"CASES = {cases!r}")


@needs("cloudpickle")
def test_what_auto_delivers(site):
    write_libraries(site)
    site.run("""
        import importlib, pickle, anypickle, cases
        payloads, spares = [], []
        for module, name, value, has_spare in cases.CASES:
            library = importlib.import_module(module)
            setting = getattr(library, name)
            setting.value[0] = library.table[0] = value
            class Model:
                data = [value]
            spares += [setting, Model.data] * has_spare
            sent = setting, library.TEXT, library.scaled(lambda: 1), Model
            payloads.append((anypickle.dumps(sent), anypickle.dumps(Model)))
        pickle.dump(payloads, open("payloads", "wb"))
    """)
    site.run("""
        import importlib, pickle, anypickle, cases
        payloads = pickle.load(open("payloads", "rb"))
        for (module, name, value, _), (first, again) in zip(cases.CASES, payloads, strict=True):
            library = importlib.import_module(module)
            setting, text, wrapper, Model = anypickle.loads(first)
            assert (setting.value[0], wrapper(), Model.data) == (value, value, [value]), module
            assert setting is not getattr(library, name) and text is not library.TEXT, module
            assert library.calls == {"count": 0}, module
            Model.data.append("the receiver's")
            assert anypickle.loads(again).data == [value, "the receiver's"], module
    """)


def test_where_a_pipe_resumes(site):
    write_libraries(site)
    site.run("""
        import importlib, itertools, json, cases
        from anypickle.pipes import source
        for module, _, value, _ in cases.CASES:
            make = importlib.import_module(module).numbering
            pipe, fresh = (source(range(100)).map(make()) for _ in range(2))
            list(itertools.islice(iter(pipe), value))
            fresh.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
            assert list(fresh) == [(n + 1, n) for n in range(value, 100)], module
    """)


@needs("cloudpickle", "numpy")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_task_sees_each_global_as_it_was_at_submit(site, method):
    site.run(program("globals_at_submit"), env={"METHOD": method})


@needs("cloudpickle", "numpy")
def test_a_pool_delivers_what_a_round_trip_does(site):
    site.run_script(program("pool_and_round_trip"))


runs = collections.Counter()


class WithState:
    def __getstate__(self):
        runs["getstate", self.number] += 1
        return vars(self)


class WithReduce:
    def __reduce__(self):
        runs["reduce", self.number] += 1
        return WithReduce, (), vars(self)


class Routed(anypickle.Serializable, WithState):
    pass


class ListWithState(WithState, list):
    __hash__ = object.__hash__


class WithReducer:
    pass


def reduce_counted(obj):
    runs["reducer", obj.number] += 1
    return copyreg.__newobj__, (WithReducer,), vars(obj)


def count_hook(obj, state):
    runs["hook", obj.number] += 1


def as_cause(obj):
    error = ValueError()
    error.__cause__ = KeyError(obj)
    return error


#: Each of these has `auto` go over what it holds a second time, or has a chain try a second link.
HOLDERS = [
    lambda obj: [obj, weakref.ref(obj)],
    lambda obj: (table := {1: obj}, table.values()),
    lambda obj: type("Local", (), {"member": obj}),
    lambda obj: lambda default=obj: default,
    as_cause,
]


@needs("cloudpickle")
@pytest.mark.parametrize("chain", [["auto"], ["pickle", "auto"], ["pickle", "cloudpickle", "auto"]])
@pytest.mark.parametrize("is_customized", [False, True])
def test_each_getstate_reduce_reducer_and_hook_runs_once(chain, is_customized):
    kinds = [WithState, WithReduce, Routed, ListWithState, *[WithReducer] * is_customized]
    for seed, numbers in zip(range(30), itertools.repeat(itertools.count())):
        rng, graph, made = random.Random(seed), [], []
        for _ in range(6):
            obj = rng.choice(kinds)()
            obj.number, obj.held = next(numbers), rng.sample(graph, min(len(graph), 2))
            graph.append(rng.choice(HOLDERS)(obj))
            made.append(obj)
        runs.clear()
        if is_customized:
            with (
                anypickle.state_hook(count_hook),
                anypickle.reducers({WithReducer: reduce_counted}),
            ):
                anypickle.dumps([made, graph], backend=",".join(chain))
        else:
            anypickle.dumps([made, graph], backend=",".join(chain))
        assert {number for _, number in runs} == {obj.number for obj in made}
        assert set(runs.values()) == {1}, (seed, runs)


class Group:
    def __init__(self, members):
        self.members = tuple(members)

    def __reduce__(self):
        return Group, (list(self.members),)


@pytest.mark.parametrize("chain", ["auto", "pickle,auto"])
def test_an_object_inside_its_own_arguments_is_not_given_them_half_written(chain):
    member = WithState()
    member.number, member.group = 0, Group([member])
    copy = anypickle.loads(anypickle.dumps(member.group, backend=chain))
    assert copy.members[0].group is copy
