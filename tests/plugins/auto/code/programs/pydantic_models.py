import enum
import threading
import typing

import pydantic

unrelated = [threading.Lock()]
T = typing.TypeVar("T")


class Kind(enum.Enum):
    A = "a"


class Box(pydantic.BaseModel, typing.Generic[T], frozen=True):
    item: T


class Node(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=1)
    kind: Kind = Kind.A
    box: Box[int] | None = None
    children: list["Node"] = []
    _cache: dict = pydantic.PrivateAttr(default_factory=dict)

    @pydantic.field_validator("name")
    @classmethod
    def upper(cls, name):
        return name.upper()

    @pydantic.computed_field
    @property
    def size(self) -> int:
        return len(self.children)


x = Node(name="a", box={"item": "1"}, children=[{"name": "b"}])
