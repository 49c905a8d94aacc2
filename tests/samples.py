"""Classes that a fresh interpreter can import, without importing pytest."""

import abc
import dataclasses
import json
import typing

import anypickle

T = typing.TypeVar("T")


class Ordinary:
    def __init__(self, **fields):
        vars(self).update(fields)


class Holder(anypickle.Serializable):
    def __init__(self, **fields):
        vars(self).update(fields)


class WithValue:
    """The base of each shape of class below. All keep one `value`."""

    __slots__ = ()

    def __init__(self, value):
        self.value = value


class Plain(WithValue, anypickle.Serializable):
    pass


@anypickle.serializable
class Decorated(WithValue):
    pass


class DecoratedChild(Decorated):
    pass


@anypickle.serializable
class DecoratedTwice(Plain):
    pass


class DictState(Plain):
    def __getstate__(self):
        return {"packed": super().__getstate__()["value"]}

    def __setstate__(self, state):
        self.value = state["packed"]


class DictStateChild(DictState):
    def __getstate__(self):
        return {**super().__getstate__(), "child": True}


class TupleState(Plain):
    def __getstate__(self):
        return 2, self.value

    def __setstate__(self, state):
        _, self.value = state


class BareState(Plain):
    def __getstate__(self):
        return self.value

    def __setstate__(self, state):
        self.value = state


class Slots(WithValue, anypickle.Serializable):
    __slots__ = ("value",)


class SlotsAndDict(Slots):
    def __init__(self, value):
        self.value, self.other = value, 1


class OwnReduce(Plain):
    def __reduce__(self):
        return OwnReduce, (self.value,)


class OwnReduceEx(Plain):
    def __reduce_ex__(self, protocol):
        return OwnReduceEx, (None,), {"value": self.value}


class CallsSuperReduceEx(Plain):
    def __reduce_ex__(self, protocol):
        return super().__reduce_ex__(protocol)


class _ReducesFirst(WithValue):
    def __reduce_ex__(self, protocol):
        return type(self), (None,), {"value": self.value}


class BehindAnotherBase(_ReducesFirst, anypickle.Serializable):
    pass


@dataclasses.dataclass
class Data(anypickle.Serializable):
    value: object


@dataclasses.dataclass(frozen=True, slots=True)
class FrozenSlotsData(anypickle.Serializable):
    value: object


@anypickle.serializable
@dataclasses.dataclass(frozen=True)
class DecoratedAfterData:
    value: object


@dataclasses.dataclass(frozen=True, slots=True)
@anypickle.serializable
class DecoratedBeforeData:
    value: object


class _Abstract(anypickle.Serializable, abc.ABC, typing.Generic[T]):
    @abc.abstractmethod
    def run(self): ...


class GenericAbstract(WithValue, _Abstract[int]):
    def run(self):
        return 1


class Listed(anypickle.Serializable, list):
    def __init__(self, value):
        super().__init__([value])

    value = property(lambda self: self[0])


class Mapped(dict, anypickle.Serializable):
    def __init__(self, value):
        super().__init__(key=value)

    value = property(lambda self: self["key"])


SHAPES = [
    Plain,
    Decorated,
    DecoratedChild,
    DecoratedTwice,
    DictState,
    DictStateChild,
    TupleState,
    BareState,
    Slots,
    SlotsAndDict,
    OwnReduce,
    OwnReduceEx,
    CallsSuperReduceEx,
    BehindAnotherBase,
    Data,
    FrozenSlotsData,
    DecoratedAfterData,
    DecoratedBeforeData,
    GenericAbstract,
    Listed,
    Mapped,
]


class Json(anypickle.Backend):
    name = "json"

    def __init__(self, indent=None):
        self.indent = indent

    def dumps(self, obj):
        return json.dumps(obj, indent=self.indent).encode()

    def loads(self, data):
        return json.loads(data)


class SeesBackend:
    """Loads as the name of the backend that was in force when it was written."""

    def __reduce__(self):
        return str, (anypickle.current_backend().name,)


def report_and_count(holder):
    holder.counter.value += 1
    holder.queue.put(holder.function(20))


class QuotaError(Exception):
    def __init__(self, used, limit):
        super().__init__(f"{used}/{limit}")


@dataclasses.dataclass(unsafe_hash=True)
class Town:
    name: str
    links: set = dataclasses.field(default_factory=set, compare=False)


@dataclasses.dataclass(frozen=True)
class Edge:
    start: Town
    end: Town
