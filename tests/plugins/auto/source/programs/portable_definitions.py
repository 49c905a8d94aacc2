"""Definitions of every kind, as a notebook has them. Each `probe_` function exercises some.

What a probe returns must be the same whether it was defined in a Python or sent to it.
"""

import abc
import argparse
import asyncio
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import inspect
import json
import logging
import math
import pathlib
import sys
import typing


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__


SEVERAL = [lambda x: x + 1, lambda x: x + 2, lambda x="é": x + "ü", lambda f=lambda: 3: f()]
IN_A_COMPREHENSION = [lambda x, n=n: x * n for n in range(3)]
LATE = [lambda: n for n in range(3)]  # fmt: skip
SPREAD = dict(first=lambda a,  # noqa: C408
              b: a
    + b)  # fmt: skip


def probe_lambdas():
    first = SEVERAL[0](1), SEVERAL[1](1), SEVERAL[2](), SEVERAL[3](), SPREAD["first"](1, 2)
    return first, [f(2) for f in IN_A_COMPREHENSION], [f() for f in LATE]


def make_counter():
    count = 0

    def add(step=1, *, times=1):
        nonlocal count
        count += step * times

    def text():
        return f"""{count}
        indented
    less"""

    return add, text, lambda: lambda: count


add, text, deep = make_counter()


def probe_closures():
    add(2, times=3)
    return text(), deep()(), deep().__qualname__, make_counter()[1](), math.sqrt(4)


def twice(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return 2 * function(*arguments)

    return wrapper


@twice
@functools.lru_cache(maxsize=2)
def doubled(x: int) -> int:
    """Its text."""
    return x


@contextlib.contextmanager
def managed(log):
    log.append("in")
    yield 1
    log.append("out")


def probe_decorated():
    log = []
    with managed(log) as one:
        log.append(one)
    return doubled(2), doubled.__doc__, str(inspect.signature(doubled)), log


def squares(n):
    yield from (each * each for each in range(n))


async def ticks():
    yield 1
    yield await asyncio.sleep(0, 2)


async def total():
    return sum([each async for each in ticks()])


def probe_generators_and_coroutines():
    return list(squares(3)), asyncio.run(total()), inspect.iscoroutinefunction(total)


class Base(abc.ABC):
    def __init__(self):
        self.__secret = 1

    @abc.abstractmethod
    def name(self):
        return "base"

    def __hidden(self):
        return [self.__secret for _ in range(2)]

    def shown(self):
        return self.__hidden(), (lambda: self.__secret)()


@functools.total_ordering
class Child(Base):
    __slots__ = ("slot",)

    def name(self):
        class Inner:
            def owner(self):
                return __class__.__qualname__

        return super().name(), Inner().owner()

    def __lt__(self, other):
        return True

    @functools.cached_property
    def cached(self):
        return object()

    def plus(self, a, b):
        return a + b

    plus_one = functools.partialmethod(plus, 1)

    @functools.singledispatchmethod
    def kind(self, value):
        return "other"

    @kind.register
    def _(self, value: int):
        return "int"


CHILD = Child()


def probe_classes():
    first = CHILD.name(), CHILD.shown(), CHILD.cached is CHILD.cached, outcome(Base), CHILD > CHILD
    return first, CHILD.plus_one(2), CHILD.kind(1), CHILD.kind("")


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: "float" = 2.0
    tags: tuple = dataclasses.field(default_factory=lambda: ("new",), compare=False)
    origin: typing.ClassVar = None
    known: typing.ClassVar = set()


Point.origin = Point(0)
Point.known.add(Point(5))


@dataclasses.dataclass(slots=True, kw_only=True)
class Settings:
    rate: float
    scale: dataclasses.InitVar[int] = 2
    steps: int = dataclasses.field(default=7, init=False, repr=False, metadata={"unit": "s"})
    where: "pathlib.Path" = pathlib.Path("here")

    def __post_init__(self, scale):
        self.rate *= scale


@dataclasses.dataclass(repr=False)
class Tuned(Settings):
    extra: list = dataclasses.field(default_factory=list)

    def __eq__(self, other):
        return "own"


SETTINGS, SHOW = Settings(rate=1.0), Point(3).__repr__


def probe_dataclasses():
    @dataclasses.dataclass(frozen=True)
    class Later(Point):
        z: int = 3

    point = Point(1)
    replace = getattr(copy, "replace", dataclasses.replace)
    return [
        *(repr(point), point < Point(2), point == Point(1, tags=()), Point(5) in Point.known),
        *(outcome(setattr, point, "x", 2), outcome(setattr, point, "other", 2), Point.origin.y),
        *(repr(SETTINGS), SETTINGS.steps, repr(Settings(rate=1, scale=3)), outcome(Settings, 1)),
        *(
            Tuned(rate=1) == 1,
            Tuned(rate=1).extra,
            repr(Later(1)),
            repr(replace(point, y=1)),
            SHOW(),
        ),
        *(dataclasses.asdict(point), dataclasses.fields(Settings)[1].metadata["unit"]),
        *(outcome(hash, SETTINGS), list(inspect.signature(Settings).parameters)),
        *(
            repr(dataclasses.fields(Point)[0])[:20],
            typing.get_type_hints(Settings)["where"].__name__,
        ),
        typing.get_type_hints(Settings.__init__)["where"].__name__,
    ]


class Colour(enum.Enum):
    RED = 1
    ALSO_RED = 1
    MIXED = [1, 2]
    value = 3

    def loud(self):
        return self.name.upper()


class Access(enum.IntFlag):
    READ = enum.auto()
    WRITE = enum.auto()


class Word(enum.StrEnum):
    UP = enum.auto()


@dataclasses.dataclass
class Size:
    legs: int


class Animal(Size, enum.Enum):
    BIRD = 2


def probe_enums():
    return [
        *(list(Colour), Colour(1).loud(), Colour([1, 2]), Colour.ALSO_RED, Colour.value.value),
        *(outcome(Colour, 9), outcome(Colour, [9]), sys.version_info < (3, 12) or 1 in Colour),
        *(Access.READ | Access.WRITE, ~Access.READ, list(Access(3)), Access(8), f"{Word.UP}"),
        *("legs=2" in repr(Animal.BIRD), Animal.BIRD.legs),
    ]


Pair = collections.namedtuple("Pair", "left def", defaults=[5], rename=True)


class Span(typing.NamedTuple):
    start: int
    stop: "int" = 9

    def width(self):
        return self.stop - self.start


def probe_named_tuples():
    return [
        *(Pair(1), Pair._make([1, 2])._asdict(), Span(1)._replace(stop=4).width(), Span(2)),
        *(outcome(Span(1)._replace, other=1), typing.get_type_hints(Span), copy.copy(Span(1))),
    ]


Item = typing.TypeVar("Item", bound="Base", covariant=True)
Name = typing.NewType("Name", str)


@typing.runtime_checkable
class Named(typing.Protocol[Item]):
    def name(self) -> Item: ...


class Explicit(Named[Base]):
    pass


class Row(typing.TypedDict, total=False):
    key: typing.Required[Name]
    rest: int | None


def probe_typing():
    return [
        *(isinstance(CHILD, Named), isinstance(1, Named), issubclass(Child, Named), outcome(Named)),
        *(
            isinstance(CHILD, Explicit),
            isinstance(Explicit(), Named),
            Named[int],
            Item.__covariant__,
        ),
        *(
            sorted(Row.__required_keys__),
            typing.get_type_hints(Row) == {"key": Name, "rest": int | None},
            Name("a"),
        ),
    ]


@functools.singledispatch
def describe(value):
    return "other"


describe.register(list, lambda value: [describe(each) for each in value])
register = describe.register


def probe_dispatch():
    @register
    def _(value: int | float):
        return "number"

    return describe([1, ""]), describe.__name__, len(describe.registry)


PARSER = argparse.ArgumentParser(prog="train")
PARSER.add_argument("--epochs", type=int, default=1)
RECORD = logging.makeLogRecord({"msg": "text"})
ENCODER = json.JSONEncoder(indent=1)


def probe_standard_instances():
    task = getattr(RECORD, "taskName", "absent") if sys.version_info >= (3, 12) else None
    return PARSER.parse_args(["--epochs", "3"]), RECORD.getMessage(), task, ENCODER.encode([1])


class Boxed(typing.NamedTuple, typing.Generic[Item]):
    content: Item


def probe_what_is_derived_later():
    class Longer(Row):
        more: str

    replace = getattr(copy, "replace", lambda each, **fields: each._replace(**fields))
    hints = functools.wraps(doubled)(lambda: 1).__annotations__
    return Boxed[int](1), replace(Boxed(1), content=2), sorted(Longer.__annotations__), hints


PROBES = {name: value for name, value in globals().items() if name.startswith("probe_")}
