"""Code that has a second way to a value that a hook takes out."""

import copy
import copyreg
import functools
import io
import pickle
import typing

import pytest

import anypickle
from anypickle import DumpError, dumps, loads, state_hook
from tests.core.hooks.test_hook_reach import SECRET, strip
from tests.samples import WithValue

both = pytest.mark.parametrize("backend", ["auto", "pickle"])
either_kind = pytest.mark.parametrize("fields", [False, True])


class Client(WithValue, anypickle.Serializable):
    pass


@anypickle.serializable
class Decorated(WithValue):
    pass


class AsksAndIgnores(Decorated):
    def __reduce_ex__(self, protocol):
        return *super().__reduce_ex__(protocol)[:2], dict(vars(self))


class ItsOwnDict(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class MadeByPartial(WithValue):
    def __del__(self):  # so it can have no twin
        pass

    def __reduce__(self):
        return functools.partial(MadeByPartial, self.value), (), vars(self)


class Draining(WithValue):
    def __getstate__(self):
        events, self.events[:] = self.events[:], []
        return self.value, events

    def __setstate__(self, state):
        self.value, self.events = state


class Versioned(WithValue):
    def __getstate__(self):
        return {"version": 2, "data": vars(self)}


@both
@either_kind
@pytest.mark.parametrize("ask", [copy.copy, lambda obj: obj.__reduce_ex__(2)])
def test_a_reducer_that_runs_the_hooks_and_goes_round_them(backend, fields, ask):
    def reduce(obj):
        ask(obj)
        return copyreg.__newobj__, (Client,), dict(vars(obj))

    class Subclass(anypickle.Pickler):
        def reducer_override(self, obj):
            return reduce(obj) if type(obj) is Client else NotImplemented

    with state_hook(strip, fields=fields):
        Subclass(file := io.BytesIO(), backend=backend).dump(Client(SECRET))
        with anypickle.reducers({Client: reduce}):
            data = dumps(Client(SECRET), backend=backend)
    assert loads(data).value is loads(file.getvalue()).value is None


@both
def test_a_reducer_that_keeps_what_the_hooks_gave_has_them_run_once(backend):
    def reduce(obj):
        make, arguments, state = obj.__reduce_ex__(2)[:3]
        return make, arguments, {**state, "version": 2}

    wrap = state_hook(lambda obj, state: {**state, "value": [len(state["value"])]})
    with wrap, anypickle.reducers({Client: reduce}):
        assert vars(loads(dumps(Client("abc"), backend=backend))) == {"value": [3], "version": 2}


@both
@either_kind
def test_a_method_that_runs_the_hooks_and_goes_round_them(backend, fields):
    with state_hook(strip, fields=fields):
        assert loads(dumps(AsksAndIgnores(SECRET), backend=backend)).value is None


@both
@either_kind
@pytest.mark.parametrize("kind", [ItsOwnDict, Mirrored])
def test_an_attribute_that_is_also_an_item(backend, fields, kind):
    obj = kind(token=SECRET)
    with state_hook(lambda obj, state: None, fields=fields, of=kind):
        assert loads(dumps(obj, backend=backend)) == obj
    in_place = state_hook(lambda obj, state: state.update(token=None), fields=fields, of=kind)
    with in_place, pytest.raises(DumpError, match=r"'token'.* also has it as an item"):
        dumps(obj, backend=backend)
    assert obj.token is obj["token"] is SECRET


@both
def test_a_value_in_the_constructor(backend):
    hook = state_hook(strip, fields=True, of=MadeByPartial)
    with hook, pytest.raises(DumpError, match="in another form"):
        dumps(MadeByPartial(SECRET), backend=backend)


def test_a_twin_does_not_get_a_drained_buffer():
    obj = Draining(SECRET)
    obj.events = [1, 2]
    hook = state_hook(strip, fields=True, of=Draining)
    with hook, pytest.raises(DumpError, match="changes what it holds"):
        dumps(obj)


def test_a_hook_never_edits_the_live_attributes():
    obj = Versioned(SECRET)
    with state_hook(lambda obj, state: state["data"].update(value=None), of=Versioned):
        assert pickle.loads(dumps(obj)).data == {"value": None}
    assert obj.value is SECRET


def test_a_protocol_that_cannot_be_tested_for_is_refused_at_once():
    class Closable(typing.Protocol):
        def close(self): ...

    with pytest.raises(TypeError, match="runtime_checkable"):
        state_hook(strip, of=Closable)
