"""Enums, named tuples, dataclasses, attrs and pydantic classes."""

import pytest

from tests.support import needs, program


def test_enums(travels):
    travels(
        program("enums"),
        """
        (red,), earth, ok, two, day = x
        Color = type(red)
        assert Color.CRIMSON is Color(99) is Color["RED"] is red and red.is_red()
        assert [m._name_ for m in Color] == ["RED", "LISTED", "name"] and Color([2]) is Color.LISTED
        assert (earth.density, earth.value, ok + 1, ok.text) == (3, (6, 2), 201, "Fine")
        assert type(ok)("fine") is ok and two == "two" and type(two)("two") is two and day.day == 2
        """,
    )


def test_flags(travels):
    travels(
        """
        import enum
        class Mode(enum.IntFlag):
            READ = 1
            WRITE = 2
            RUN = 4
            ALL = 7
        x = Mode.READ | Mode.WRITE, Mode(0), Mode.ALL, ~Mode.READ
        """,
        """
        Mode = type(x[0])
        assert x[0] is Mode.READ | Mode.WRITE and x[1] is Mode(0) and x[2] is Mode.ALL
        assert list(x[3]) == [Mode.WRITE, Mode.RUN] and x[0] | Mode.RUN is Mode.ALL
        """,
    )


def test_named_tuples(travels):
    travels(
        """
        import collections, typing
        class Point(collections.namedtuple("Point", "x y", defaults=[0])):
            def norm(self): return self.x + self.y
        class Span(typing.NamedTuple):
            start: int
            stop: "int" = 9
        x = Point(1), Span(2)
        """,
        """
        import typing
        point, span = x
        assert point._replace(y=2).norm() == 3
        assert type(span)(1)._asdict() == {"start": 1, "stop": 9}
        assert typing.get_type_hints(type(span)) == {"start": int, "stop": int}
        assert repr(span) == "Span(start=2, stop=9)"
        """,
    )


@pytest.mark.parametrize("options", ["", "frozen=True, slots=True, order=True"])
def test_dataclasses(travels, options):
    travels(
        f"""
        import dataclasses, typing
        @dataclasses.dataclass({options})
        class Job:
            name: str
            kind: typing.ClassVar[str] = "job"
            seed: dataclasses.InitVar[int] = 0
            _: dataclasses.KW_ONLY
            tags: list = dataclasses.field(default_factory=lambda: ["new"], metadata={{"k": 1}})
        x = Job("a")
        """,
        """
        import dataclasses
        assert dataclasses.asdict(x) == {"name": "a", "tags": ["new"]} and x == type(x)("a")
        name, tags = dataclasses.fields(x)
        assert name.default is dataclasses.MISSING and tags.metadata["k"] == 1 and tags.kw_only
        assert repr(dataclasses.replace(x, name="b")).endswith("Job(name='b', tags=['new'])")
        @dataclasses.dataclass(frozen=x.__dataclass_params__.frozen)
        class Later(type(x)):
            more: int = 1
        assert Later("c").tags == ["new"]
        """,
    )


@pytest.mark.parametrize("decorator", ["define", "frozen(cache_hash=True)", "define(slots=False)"])
def test_attrs(travels, decorator):
    travels(
        f"""
        import functools, attrs
        @attrs.{decorator}
        class Job:
            workers: int = attrs.field(converter=int, validator=attrs.validators.gt(0))
            tags: tuple = attrs.Factory(tuple)
            @functools.cached_property
            def double(self): return 2 * self.workers
        x = Job("2")
        """,
        """
        import attrs
        assert attrs.asdict(x) == {"workers": 2, "tags": ()} and x == attrs.evolve(x, workers="2")
        assert x.double == 4 and repr(x) == "Job(workers=2, tags=())"
        with raises(ValueError): type(x)(0)
        """,
    )


@needs("pydantic")
def test_pydantic_models(travels):
    travels(
        program("pydantic_models"),
        """
        import pydantic
        Node = type(x)
        assert Node.model_validate_json(x.model_dump_json()) == x and x.box.item == 1
        assert type(Node(name="c", children=[{"name": "d"}]).children[0]) is Node
        assert Node(name="c").name == "C" and x.model_dump()["size"] == 1 and x._cache == {}
        assert "Node" in Node.model_json_schema()["$defs"]
        with raises(pydantic.ValidationError): Node(name="")
        with raises(pydantic.ValidationError): x.box.item = 2
        class Later(Node):
            more: int = 1
        assert Later(name="e").name == "E"
        """,
    )


@needs("pydantic")
def test_pydantic_models_that_refer_to_each_other(travels):
    travels(
        """
        import pydantic
        class Team(pydantic.BaseModel):
            members: list["Member"] = []
        class Member(pydantic.BaseModel):
            age: int
            team: Team | None = None
        Team.model_rebuild()
        x = Team, Member
        """,
        """
        Team, Member = x
        assert Member(age=1, team={"members": [{"age": "2"}]}).team.members == [Member(age=2)]
        assert Team(members=[{"age": 1}]).model_dump() == {"members": [{"age": 1, "team": None}]}
        """,
    )
