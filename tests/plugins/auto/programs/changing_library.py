import dataclasses
import enum

DEFAULT = SHOWN = None


class Base:
    EMPTY = None


class Record(Base):
    def __init__(self, value=1):
        self.value = value


class Slotted(Base):
    __slots__ = ("value",)


class Rows(dict):
    pass


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(frozen=True)
class Key:
    name: str


def function(value=None):
    return value is DEFAULT or value is Record.EMPTY
