"""Subclasses of the standard library's types. test_generated.py combines these with each other."""

import collections
import datetime
import io
import pickle
import random
import threading
import uuid

import pytest

import anypickle
from tests.support import check_loaded, check_roundtrip


class Settings(dict):
    def __init__(self, allowed):
        self.allowed = set(allowed)

    def __setitem__(self, key, value):
        assert key in self.allowed
        super().__setitem__(key, [value])


class Index(collections.defaultdict):
    pass


class Section(collections.OrderedDict):
    def __init__(self, title):
        self.title = title


class Team(set):
    def __init__(self, name, members=()):
        super().__init__(members)
        self.name = name


class Recent(collections.deque):
    def __init__(self, *, size):
        super().__init__(maxlen=size)


class Metres(float):
    def __new__(cls, kilometres):
        return super().__new__(cls, kilometres * 1000)


class Quoted(str):
    def __new__(cls, text):
        return super().__new__(cls, f"'{text}'")


class Moment(datetime.datetime):
    def __new__(cls, year):
        return super().__new__(cls, year, 1, 2, fold=1, tzinfo=datetime.UTC)


class Dice(random.Random):
    def __init__(self, sides):
        super().__init__(3)
        self.sides = sides


class Ticket(uuid.UUID):
    pass


class Attributes(dict):
    def __init__(self, **fields):
        super().__init__(fields)
        self.__dict__ = self


class NeedsArguments:
    def __new__(cls, size):
        return super().__new__(cls)


def filled(obj, method=None, *arguments):
    object.__setattr__(obj, "note", "kept")
    if method:
        getattr(obj, method)(*arguments)
    return obj


CASES = [
    (filled(Settings("a"), "__setitem__", "a", 1), "x == {'a': [1]} and x.allowed == {'a'}"),
    (filled(Index(list), "__getitem__", 1), "x == {1: []} and x[2] == []"),
    (filled(Section("t"), "update", {2: 0, 1: 0}), "x.title == 't' and list(x) == [2, 1]"),
    (filled(collections.Counter("aa")), "x == {'a': 2}"),
    (filled(Team("red", [1, 2])), "x.name == 'red' and x == {1, 2}"),
    (filled(Recent(size=2), "extend", "abc"), "list(x) == ['b', 'c'] and x.maxlen == 2"),
    (filled(Metres(1.5)), "x == 1500"),
    (filled(Quoted("a")), "len(x) == 3"),
    (filled(Moment(2020)), "(x.year, x.fold, x.tzname()) == (2020, 1, 'UTC')"),
    (filled(Dice(6)), f"x.sides == 6 and x.random() == {random.Random(3).random()}"),
    (filled(Ticket(int=5)), "x.int == 5"),
    (filled(Attributes(a=1)), "setattr(x, 'b', 2) or x['b'] == 2"),
    (filled(NeedsArguments(1)), "True"),
]


@pytest.mark.parametrize(("obj", "check"), CASES, ids=[type(obj).__name__ for obj, _ in CASES])
def test_contents_and_attributes_without_the_subclasss_code(obj, check):
    check_roundtrip(
        obj, f"assert type(x).__name__ == {type(obj).__name__!r} and x.note == 'kept' and ({check})"
    )
    assert anypickle.loads(anypickle.dumps(obj), allow=[type(obj), "stdlib"]).note == "kept"


class Cache(collections.OrderedDict):
    def __init__(self):
        self.lock, self.by_value = threading.Lock(), {}

    def __setitem__(self, key, value):
        self.by_value[value] = key
        super().__setitem__(key, value)

    def __getstate__(self):
        return None


class Guarded(collections.defaultdict):
    def __init__(self, factory):
        super().__init__(factory)
        self.lock, self.hits = threading.Lock(), 0


def test_what_only_its_own_code_makes_is_made_as_under_pickle():
    cache, guarded = Cache(), Guarded(list)
    cache["k"], guarded.hits = 1, 5
    code = """
        assert x[0] == {"k": 1} and x[0].by_value == {1: "k"} and not x[0].lock.locked()
        assert x[1].hits == 5 and not x[1].lock.locked()
    """
    check_roundtrip([cache, guarded], code)


class Symbol(str):
    known = {}

    def __new__(cls, text):
        return cls.known.setdefault(text, super().__new__(cls, text))


def test_a_class_that_keeps_its_instances_gives_the_receivers():
    check_roundtrip(Symbol("a"), "assert x is type(x)('a')")


class Packed(Team):
    def __reduce__(self):
        return str, ("reduced",)


class Discreet(collections.Counter):
    def __getstate__(self):
        return {"note": "replaced"}


class Routed(anypickle.Serializable, collections.defaultdict):
    pass


def test_its_own_reduce_or_getstate_and_the_state_hooks_win():
    with anypickle.state_hook(lambda obj, state: {"note": state["note"].upper()}):
        data = anypickle.dumps([Packed("a"), filled(Discreet()), filled(Routed())])
    assert b"kept" not in data
    check_loaded(data, "assert [x[0], x[1].note, x[2].note] == ['reduced', 'replaced', 'KEPT']")


def test_where_pickle_is_right_its_bytes_are_written():
    obj = [Index(list, a=1), collections.Counter("a"), collections.OrderedDict(a=1)]
    assert anypickle.dumps(obj).endswith(pickle.dumps(obj, 5))


class Level(int):
    pool = []

    def __new__(cls, number):
        cls.pool += (int.__new__(cls, n) for n in range(len(cls.pool), number + 1))
        return cls.pool[number]


class Celsius(float):
    made = []

    def __new__(cls, fahrenheit):
        cls.made.append(self := super().__new__(cls, (fahrenheit - 32) / 1.8))
        self.cache = {}
        return self

    def __getstate__(self):
        return None


class Shape:
    def __new__(cls, kind="square"):
        return super().__new__(Square if kind == "square" else Circle)


class Square(Shape):
    pass


class Circle(Shape):
    pass


def test_a_new_that_pools_converts_or_chooses():
    code = """
        assert x[0] is type(x[0])(2) and (x[1], x[1].cache) == (100, {})
        assert [type(each).__name__ for each in x[2:]] == ["Circle"]
    """
    check_roundtrip([Level(2), Celsius(212), Shape("circle")], code)


class Child:
    def __getstate__(self):
        return None


class Children(list):
    def extend(self, children):
        for child in children:
            child.parent = self
            self.append(child)


class Lazy(dict):
    def items(self):
        return [(key, list(value)) for key, value in super().items()]


def test_links_and_contents_that_only_its_own_methods_give():
    children = Children()
    children.extend([Child()])
    code = "assert x[0][0].parent is x[0] and x[1] == {'k': [1]}"
    check_roundtrip([children, Lazy(k=(n for n in [1]))], code)


class OwnState:
    __hash__, __eq__ = object.__hash__, object.__eq__

    def __getstate__(self):
        return {"owner": self.owner}


class Tally(OwnState, collections.Counter):
    def items(self):
        return []


class Hidden(OwnState, set):
    def __iter__(self):
        return iter(())


def test_a_container_with_its_own_state_that_holds_itself():
    tally, hidden = Tally(), Hidden()
    tally.owner = tally["self"] = tally
    hidden.owner = hidden
    hidden.add(hidden)
    code = """
        assert x[0].owner is x[0]["self"] is x[0] and len(x[0]) == 1
        assert x[1].owner is x[1] and x[1] in x[1] and len(x[1]) == 1
    """
    check_roundtrip([tally, hidden], code)


def test_constructors_that_need_each_other_are_refused_in_linear_time(monkeypatch):
    first, second = Tally(), Tally()
    first.owner = first["other"] = second
    second.owner = second["other"] = first

    def states_taken():
        taken = []
        monkeypatch.setattr(OwnState, "__getstate__", lambda self: taken.append(1) or vars(self))
        with pytest.raises(anypickle.DumpError, match="never ends"):
            anypickle.dumps(first)
        return len(taken)

    with_a_dry_run = states_taken()
    monkeypatch.delattr(Tally, "items")
    assert with_a_dry_run < 5 * states_taken()


def test_contents_that_could_not_be_written_are_tried_again_in_the_next_dump():
    lazy, file = Lazy(k=(n for n in [1])), io.BytesIO()
    with anypickle.backend("auto"):
        pickler = anypickle.Pickler(file)
        pickler.dump(lazy)
        lazy["k"], start = (2,), file.tell()
        pickler.clear_memo()
        pickler.dump(lazy)
    assert anypickle.loads(file.getvalue()[start:]) == {"k": (2,)}
