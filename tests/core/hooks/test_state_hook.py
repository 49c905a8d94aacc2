import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import anypickle
from anypickle import state_hook
from tests import attrs_samples, samples
from tests.samples import Holder, Ordinary
from tests.support import check_loaded

SHAPES = samples.SHAPES + attrs_samples.SHAPES

COPIERS = {
    "anypickle": lambda obj: anypickle.loads(anypickle.dumps(obj)),
    "pickle": lambda obj: pickle.loads(pickle.dumps(obj)),
    "pure pickle": lambda obj: pickle.loads(pickle._dumps(obj)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
}
each_copier = pytest.mark.parametrize("duplicate", COPIERS.values(), ids=COPIERS)


@pytest.fixture(autouse=True)
def clear_global_hook():
    yield
    anypickle.set_global_state_hook(None)


@each_copier
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_class_is_seen_exactly_once(pickle_backend, shape, duplicate):
    original, seen = shape([1]), []
    with state_hook(lambda obj, state: seen.append(obj)):
        twin = duplicate(original)
    assert list(map(id, seen)) == [id(original)]
    assert (type(twin), twin.value) == (shape, [1])


@each_copier
def test_a_hook_sees_and_replaces_the_classs_own_state(pickle_backend, duplicate):
    with state_hook(lambda obj, state: (state[0], state[1] + 1)):
        assert duplicate(samples.TupleState(1)).value == 2
    with state_hook(lambda obj, state: {"was": state}):
        assert duplicate(Holder()).was is None


def test_a_replaced_state_reaches_another_process(pickle_backend):
    with state_hook(lambda obj, state: {**state, "token": None}):
        data = anypickle.dumps(Ordinary(inner=Holder(token="secret"), token=1))
    check_loaded(data, "assert (x.token, x.inner.token) == (1, None)")


@each_copier
@pytest.mark.parametrize("shape", [Holder, samples.SlotsAndDict])
def test_editing_the_state_leaves_the_object_alone(shape, duplicate):
    def redact(obj, state):
        (state if shape is Holder else state[0])["other"] = None
        return state

    original = Holder(other=1) if shape is Holder else shape(0)
    with state_hook(redact):
        assert duplicate(original).other is None
    assert original.other == 1


def test_hooks_run_innermost_first_and_the_global_one_last():
    def adds(word):
        return lambda obj, state: {"words": [*state["words"], word]}

    anypickle.set_global_state_hook(adds("global"))
    with state_hook(adds("outer")), state_hook(lambda obj, state: None), state_hook(adds("inner")):
        assert copy.copy(Holder(words=[])).words == ["inner", "outer", "global"]
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(copy.copy, Holder(words=[])).result(30).words == ["global"]
    anypickle.set_global_state_hook(None)
    assert copy.copy(Holder(words=[])).words == []


def test_a_second_global_hook_is_an_error():
    anypickle.set_global_state_hook(lambda obj, state: {"by": "first"})
    with pytest.raises(anypickle.StateHookError, match="already set"):
        anypickle.set_global_state_hook(lambda obj, state: {"by": "second"})
    assert copy.copy(Holder()).by == "first"


@pytest.mark.parametrize(
    "use", [state_hook, anypickle.set_global_state_hook, anypickle.serializable]
)
def test_wrong_arguments_fail_at_once(use):
    with pytest.raises(TypeError, match="not 5"):
        use(5)


def test_a_hooks_exception_is_the_cause(pickle_backend):
    with state_hook(lambda obj, state: 1 / 0), pytest.raises(anypickle.DumpError) as caught:
        anypickle.dumps(Holder())
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_getstate_is_called_once(pickle_backend):
    calls = []

    class Counted(anypickle.Serializable):
        def __getstate__(self):
            calls.append(1)
            return {}

        def __reduce__(self):
            return Holder, (), self.__getstate__()

    for dumps in pickle.dumps, anypickle.dumps:
        calls.clear()
        dumps(Holder(inner=[Counted()]))
        assert calls == [1]


def test_an_undecorated_override_that_calls_super_is_still_seen():
    class Child(samples.Decorated):
        def __reduce_ex__(self, protocol):
            return super().__reduce_ex__(protocol)

    with state_hook(lambda obj, state: {"value": 2}):
        assert copy.copy(Child(1)).value == 2


def test_copies_are_what_they_are_for_an_ordinary_class(pickle_backend):
    class Local(anypickle.Serializable):
        pass

    original = Local()
    original.items, original.function, original.me = [lambda: 1], lambda: 2, original
    shallow, deep = copy.copy(original), copy.deepcopy(original)
    assert type(shallow) is type(deep) is Local
    assert vars(shallow) == vars(original)
    assert shallow.items is original.items
    assert deep.items is not original.items
    assert (deep.items, deep.function, deep.me) == (original.items, original.function, deep)


def test_serializable_adds_no_dict_to_a_slotted_class():
    assert not hasattr(samples.Slots(1), "__dict__")


class Singleton(anypickle.Serializable):
    def __reduce__(self):
        return "SINGLETON"


SINGLETON = Singleton()


def test_an_object_that_goes_by_name_has_no_state_for_a_hook(pickle_backend):
    with state_hook(lambda *_: pytest.fail("asked")):
        assert anypickle.loads(anypickle.dumps(SINGLETON)) is SINGLETON


class Reduces:
    def __reduce_ex__(self, protocol):
        return list, ([type(self).__name__],)


class Inherits(anypickle.Serializable, Reduces):
    pass


class Overrides(Inherits):
    def __reduce_ex__(self, protocol):
        return tuple, super().__reduce_ex__(protocol)[1]


def test_a_reduce_ex_before_or_behind_the_router_still_runs(pickle_backend):
    for dumps in anypickle.dumps, pickle.dumps:
        assert anypickle.loads(dumps([Inherits(), Overrides()])) == [["Inherits"], ("Overrides",)]
