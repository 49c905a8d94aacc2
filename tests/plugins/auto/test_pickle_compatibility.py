"""What works under pickle works under `auto`, with the same result or a more complete one."""

import collections
import copyreg
import datetime
import decimal
import enum
import pickle
import threading
import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anypickle
from tests import samples
from tests.samples import Holder, Ordinary, QuotaError


class DropsLock(Ordinary):
    def __getstate__(self):
        return {**vars(self), "lock": None}


class Reduces(Ordinary):
    def __reduce__(self):
        return Ordinary, (), {"links": self.links, "reduced": True}


class ReducingError(Exception):
    def __reduce__(self):
        return KeyError, ("reduced",), vars(self)


class HashedAnyhow(Ordinary):
    def __hash__(self):
        return 1


class HashedWithSetstate(HashedAnyhow):
    def __setstate__(self, state):
        vars(self).update(state, calls=vars(self).get("calls", 0) + 1)


class Level(enum.Flag):
    LOW = 1
    HIGH = 2


def with_links(obj, links):
    obj.links = links
    return obj


def with_bad_cause(error):
    error.__cause__ = KeyError(threading.Lock())
    return error


# Each maker takes the list that will hold the node's children.
MAKERS = [
    lambda links: links,
    lambda links: (links, 1),
    lambda links: {"links": links},
    lambda links: collections.OrderedDict(links=links),
    lambda links: collections.deque([links]),
    lambda links: collections.defaultdict(list, links=links),
    lambda links: Ordinary(links=links),
    lambda links: Holder(links=links),
    lambda links: DropsLock(links=links, lock=threading.Lock()),
    lambda links: Reduces(links=links, lock=threading.Lock()),
    lambda links: {HashedAnyhow(links=links)},
    lambda links: {HashedAnyhow(links=links): 1},
    lambda links: {HashedWithSetstate(links=links)},
    lambda links: Ordinary(links=links).__init__,
    lambda links: with_links(OSError(2, "gone", "file"), links),
    lambda links: with_links(with_bad_cause(ValueError(1)), links),
    lambda links: with_links(ReducingError(threading.Lock()), links),
    *(shape for shape in samples.SHAPES if shape is not samples.OwnReduce),
]
LEAVES = st.one_of(
    st.none() | st.integers() | st.text() | st.binary() | st.floats(allow_nan=False),
    st.sampled_from([len, Ordinary, QuotaError, Level.LOW | Level.HIGH, range(3), object()]),
    st.sampled_from([decimal.Decimal("1.5"), datetime.date(2020, 1, 2), ..., frozenset([1])]),
)


@st.composite
def graphs(draw):
    makers = draw(st.lists(st.sampled_from(MAKERS), min_size=1, max_size=8))
    lists = [[] for _ in makers]
    nodes = [make(links) for make, links in zip(makers, lists, strict=True)]
    for links in lists:
        for child in draw(st.lists(st.integers(0, len(nodes) - 1) | st.tuples(LEAVES), max_size=4)):
            links.append(nodes[child] if isinstance(child, int) else child[0])
    return nodes


def outline(obj, numbers):
    """Types, values and which objects are the same, as pickle sees them."""
    if isinstance(obj, int | float | str | bytes | type | None) or obj is len or obj is ...:
        return repr(obj)
    if type(obj) is tuple:
        return [outline(item, numbers) for item in obj]
    if id(obj) in numbers:
        return numbers[id(obj)][0]
    numbers[id(obj)] = len(numbers), obj
    if isinstance(obj, dict):
        parts = tuple(item for item in obj.items() if item[0] != "__notes__")
    elif isinstance(obj, list | set | frozenset | collections.deque):
        parts = tuple(obj)
    else:
        with anypickle.backend("pickle"):
            parts = obj.__reduce_ex__(2)[1:3]
    return type(obj).__name__, outline(parts, numbers)


@settings(max_examples=400)
@given(graphs(), st.sampled_from([2, 4, 5]))
def test_generated_graphs(graph, protocol):
    expected = pickle.loads(pickle.dumps(graph, protocol))
    actual = anypickle.loads(anypickle.dumps(graph, protocol, backend="auto"))
    assert outline(actual, {}) == outline(expected, {})


@pytest.fixture
def register():
    before = dict(copyreg.dispatch_table)
    yield copyreg.pickle
    copyreg.dispatch_table.clear()
    copyreg.dispatch_table.update(before)


def test_copyreg_entries_win_even_when_made_after_a_dump(register):
    class Meta(type):
        pass

    class Local(metaclass=Meta):
        pass

    objects = [QuotaError(1, 2), Holder(), {}.keys(), threading.Lock(), Local]
    anypickle.dumps(objects[:3])
    for obj in objects:
        register(type(obj), lambda obj: (str, ("registered",)))
    assert anypickle.loads(anypickle.dumps(objects)) == ["registered"] * 5


class NotPickledYet:
    """Its state holds a payload, so a dump starts inside another."""

    def __reduce__(self):
        return anypickle.loads, (anypickle.dumps({"inner": 1}),)


def test_a_dump_inside_a_dump():
    assert anypickle.loads(anypickle.dumps([NotPickledYet(), 2])) == [{"inner": 1}, 2]


class Outbox:
    def __init__(self):
        self.pending = [1]

    def __getstate__(self):
        pending, self.pending = self.pending, []
        return {"pending": pending}


class RoutedOutbox(Outbox, anypickle.Serializable):
    pass


@pytest.mark.parametrize("kind", [Outbox, RoutedOutbox])
def test_a_dry_run_does_not_use_up_what_a_getstate_gives(kind):
    early, referred_to, in_a_cause, error = kind(), kind(), kind(), KeyError()
    error.__cause__ = ValueError(in_a_cause)
    data = anypickle.dumps([early, weakref.ref(referred_to), referred_to, error], backend="auto")
    early, reference, referred_to, error = anypickle.loads(data)
    assert early.pending == reference().pending == error.__cause__.args[0].pending == [1]
