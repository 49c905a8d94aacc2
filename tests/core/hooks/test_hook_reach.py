"""`fields=` and `of=`, and that no backend passes over a hook."""

import collections
import copy
import copyreg
import dataclasses
import datetime
import functools
import json
import pickle
import threading
import types
import uuid

import pytest

import anypickle
from anypickle import DumpError, dumps, loads, state_hook
from tests import attrs_samples, samples
from tests.core.testing.broken_backends import Wrapper
from tests.samples import Holder, Ordinary
from tests.support import check_loaded, needs

SECRET = "s3cr" + "et"


def strip(obj, fields):
    return {name: None if value is SECRET else value for name, value in fields.items()}


def drop(obj, fields):
    return {name: value for name, value in fields.items() if value is not SECRET}


class Slotted(samples.WithValue):
    __slots__ = ("value",)


class Nested(samples.WithValue):
    def __getstate__(self):
        return {"version": 2, "data": dict(vars(self))}

    def __setstate__(self, state):
        vars(self).update(state["data"])


class Encoded(samples.WithValue):
    def __reduce__(self):
        return Encoded, (self.value and self.value.encode().decode(),)


class WithNewArguments(samples.WithValue):
    def __new__(cls, value):
        return super().__new__(cls)

    def __getnewargs__(self):
        return (self.value,)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object
    other: int = 1


class Record(collections.namedtuple("Record", "value other", defaults=[1])):
    pass


class Table(samples.WithValue, dict):
    pass


class Failure(Exception):
    def __init__(self, value=None):
        super().__init__("failed")
        self.value = value


class Namespace(types.SimpleNamespace):
    def __init__(self, value=None):
        self.value = value


# These hold their value as an item, or as the whole state, which None would not set.
UNFIT = samples.Listed, samples.Mapped, samples.BareState
OWN = [shape for shape in samples.SHAPES + attrs_samples.SHAPES if shape not in UNFIT]
OTHERS = [Slotted, Nested, Encoded, WithNewArguments, Frozen, Record, Table, Failure, Namespace]


@pytest.fixture(autouse=True)
def _no_global_hook():
    yield
    anypickle.set_global_state_hook(None)


@pytest.mark.parametrize("shape", OWN + OTHERS)
@pytest.mark.parametrize("protocol", [2, 5])
def test_one_hook_strips_a_field_whatever_the_layout(pickle_backend, shape, protocol):
    obj = shape(SECRET)
    for of in shape, object:
        with state_hook(strip, fields=True, of=of):
            data = dumps([obj, obj], protocol)
        first, second = loads(data)
        assert SECRET.encode() not in data
        assert (type(first), first.value, obj.value) == (shape, None, SECRET)
        assert first is second


@pytest.mark.parametrize("shape", OWN)
@pytest.mark.parametrize("duplicate", [copy.copy, lambda obj: pickle.loads(pickle.dumps(obj))])
def test_fields_under_copy_and_plain_pickle(shape, duplicate):
    seen, obj = [], shape(SECRET)
    with state_hook(lambda *both: seen.append(both) or strip(*both), fields=True):
        assert duplicate(obj).value is None
    ((seen_obj, fields),) = seen
    assert (seen_obj is obj, type(fields), SECRET in fields.values()) == (True, dict, True)


@pytest.mark.parametrize("shape", [samples.Plain, Slotted, Nested, Frozen, samples.SlotsAndDict])
def test_a_field_can_be_dropped(pickle_backend, shape):
    with state_hook(drop, fields=True, of=shape):
        data = dumps(shape(SECRET))
    assert not hasattr(loads(data, allow=[shape]), "value")


@needs("pydantic")
def test_pydantics_fields_extras_and_private_attributes(site, pickle_backend):
    site.write(
        "models.py",
        """
        import pydantic
        class Client(pydantic.BaseModel, extra="allow"):
            token: str
            _key: str = pydantic.PrivateAttr(default_factory=lambda: "secret")
        """,
    )
    site.run("""
        import anypickle, models
        client = models.Client(token="secret", extra="secret")
        with anypickle.state_hook(lambda _, f: f.update(dict.fromkeys(f)), fields=True, of=object):
            data = anypickle.dumps(client)
        copy = anypickle.loads(data)
        assert b"secret" not in data and (copy.token, copy.extra, copy._key) == (None,) * 3
        assert client.token == client.extra == client._key == "secret"
    """)


@pytest.mark.parametrize(
    ("obj", "edit", "text"),
    [
        (Slotted(1), lambda _, fields: {**fields, "new": 1}, "add 'new'"),
        (Frozen(1), lambda _, fields: {**fields, "new": 1}, "add 'new'"),
        (Record(SECRET), drop, "drop 'value'"),
        (Slotted(1), lambda _, fields: 5, "must return a mapping"),
    ],
)
def test_an_edit_that_cannot_be_made_is_an_error(pickle_backend, obj, edit, text):
    with (
        state_hook(edit, fields=True, of=type(obj)),
        pytest.raises(DumpError, match=text) as caught,
    ):
        dumps({"key": obj})
    assert "obj['key']" in str(caught.value)


def test_a_field_that_is_also_an_argument_is_not_left_behind(pickle_backend):
    error = ValueError(SECRET)
    error.token = SECRET
    with state_hook(strip, fields=True, of=Exception), pytest.raises(DumpError, match="'token'"):
        dumps(error)


def test_of_limits_a_hook_to_those_classes(pickle_backend):
    seen, obj = [], [Ordinary(a=1), Holder(a=1), Slotted(1), Ordinary(), datetime.date.min, len]
    for of, expected in [
        (None, [Holder]),
        (Ordinary, [Ordinary, Ordinary]),
        ((Slotted, Holder), [Holder, Slotted]),
        (object, [Ordinary, Holder, Slotted]),
    ]:
        with state_hook(lambda each, _: seen.append(type(each)), of=of):
            dumps(obj)
        assert seen == expected
        seen.clear()


def test_the_global_hook_takes_the_same_keywords(pickle_backend):
    anypickle.set_global_state_hook(strip, fields=True, of=object)
    found = []
    thread = threading.Thread(target=lambda: found.append(dumps([Slotted(SECRET), uuid.uuid4()])))
    thread.start()
    thread.join(30)
    check_loaded(found[0], "assert x[0].value is None and x[1].version == 4")


def test_hooks_of_both_kinds_nest_innermost_first(pickle_backend):
    def adds(word):
        return lambda obj, state: {"value": [*state["value"], word]}

    with state_hook(adds(3), fields=True), state_hook(adds(2)), state_hook(adds(1), fields=True):
        assert loads(dumps(samples.Plain([]))).value == [1, 2, 3]


@pytest.mark.parametrize("of", [dict, str, types.FunctionType, type, (), "Ordinary", [Ordinary]])
def test_an_of_that_could_never_apply_is_refused(of):
    with pytest.raises(TypeError, match="of="):
        state_hook(strip, of=of)


def test_neither_copyreg_nor_a_reducer_nor_an_override_gets_round_it(pickle_backend, monkeypatch):
    def reduce(obj, protocol=None):
        return type(obj), (None,), dict(vars(obj))

    monkeypatch.setitem(copyreg.dispatch_table, samples.Plain, reduce)
    monkeypatch.setattr(samples.DecoratedChild, "__reduce_ex__", reduce, raising=False)
    shapes = samples.Plain, samples.Decorated, samples.DecoratedChild
    with state_hook(strip), anypickle.reducers({samples.Decorated: reduce}):
        assert SECRET.encode() not in dumps([shape(SECRET) for shape in shapes])


def test_what_a_backend_writes_in_its_own_way_is_stripped_or_refused(pickle_backend):
    call = functools.partial(print)
    call.token = SECRET
    with state_hook(lambda obj, fields: None, fields=True, of=object):
        assert loads(dumps(call)).token == SECRET
    with state_hook(strip, fields=True, of=object), pytest.raises(DumpError, match="state hook"):
        dumps(call)


@pytest.mark.parametrize("write", [pickle.dumps, pickle._dumps])
def test_under_someone_elses_pickler_it_reaches_a_serializables_fields(pickle_backend, write):
    inner = Ordinary(tokens=[SECRET], kept=1)
    with state_hook(lambda obj, state: {**state, "tokens": None}, of=Ordinary):
        data = write(Holder(inner=inner, again=[inner]))
    assert SECRET.encode() not in data
    check_loaded(data, "assert x.inner is x.again[0] and x.inner.kept == 1", loader="pickle")


class Attributes(anypickle.Backend):
    name = "attributes"

    def dumps(self, obj):
        return json.dumps(obj, default=vars).encode()

    def loads(self, data):
        return json.loads(data)


class IgnoresItsClass(anypickle.PicklerBackend):
    name = "ignores-its-class"

    def encode(self, obj, protocol, buffer_callback):
        return [pickle.dumps(obj)], False


class Forgets(Ordinary):
    def __getstate__(self):
        return {}


@pytest.mark.parametrize(
    ("backend", "of", "kind"),
    [
        (Attributes(), None, Holder),
        (Attributes(), Ordinary, Ordinary),
        (Wrapper(), Ordinary, Ordinary),
        (IgnoresItsClass(), Ordinary, Ordinary),
    ],
)
def test_a_backend_that_cannot_run_a_hook_refuses_the_object(backend, of, kind):
    with state_hook(strip, of=of):
        with pytest.raises(DumpError, match=f"a state hook applies to {kind.__name__}"):
            dumps({"key": [kind(token=SECRET)]}, backend=backend)
        assert loads(dumps([1], backend=backend), backend=backend) == [1]
        chained = dumps(kind(token=SECRET), backend=anypickle.backend(backend, "pickle").value)
        assert loads(chained).token is None


def test_a_getstate_excuses_only_a_backend_that_calls_it():
    obj = Forgets(left_out=Holder(token=SECRET))
    with state_hook(strip):
        assert SECRET.encode() not in dumps([obj, Holder(token=SECRET)], backend=Wrapper())
        with pytest.raises(DumpError, match="state hook"):
            dumps(obj, backend=Attributes())


class InheritsReduce(json.JSONDecodeError):
    def __init__(self):
        super().__init__("text", "abc", 1)


class Guarded(Exception):
    __slots__ = ("lock",)

    def __init__(self, text):
        super().__init__(f"<{text}>")
        self.lock = threading.Lock()


class HiddenSlot(samples.WithValue):
    __slots__ = iter(["value"])


@pytest.mark.parametrize("fields", [False, True])
def test_a_hook_that_changes_nothing_costs_auto_none_of_its_repairs(fields):
    shared = Ordinary(items=[])
    with anypickle.backend("auto"), state_hook(lambda *_: None, fields=fields, of=object):
        error, guarded, slotted = loads(dumps([InheritsReduce(), Guarded("a"), HiddenSlot(1)]))
        carried = pickle.dumps([Holder(shared=shared), shared])
    assert (error.msg, str(guarded), guarded.lock.locked(), slotted.value) == ("text", "<a>", 0, 1)
    assert b"anypickle" not in carried
