import sys

import pytest

import anypickle
from tests.support import needs


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason=f"needs Python {version}")


def test_type_variables_and_new_types(travels):
    travels(
        """
        import typing
        T = typing.TypeVar("T", bound="Shape", covariant=True)
        S, P, Ts = typing.TypeVar("S", int, str), typing.ParamSpec("P"), typing.TypeVarTuple("Ts")
        UserId = typing.NewType("UserId", int)
        def call(f: typing.Callable[P, S], *args: P.args, **kwargs: P.kwargs) -> UserId: ...
        class Box(typing.Generic[T, *Ts]): pass
        x = T, S, P, Ts, UserId, call, Box[int, str]()
        """,
        """
        T, S, P, Ts, UserId, call, box = x
        assert T.__covariant__ and T.__bound__.__forward_arg__ == "Shape"
        assert S.__constraints__ == (int, str) and (UserId(3), UserId.__supertype__) == (3, int)
        assert call.__annotations__["args"] == P.args and call.__annotations__["return"] is UserId
        assert type(box).__parameters__ == (T, Ts) and box.__orig_class__ == type(box)[int, str]
        """,
    )


def test_protocols_and_typed_dicts(travels):
    travels(
        """
        import typing
        T = typing.TypeVar("T")
        @typing.runtime_checkable
        class Closes(typing.Protocol[T]):
            def close(self) -> T: ...
        class File(Closes[int]):
            def __init__(self): self.open = True
        class Row(typing.TypedDict, typing.Generic[T], total=False):
            key: typing.Required[T]
            tag: typing.Annotated[typing.Literal["a"], lambda: 1]
        x = Closes, File, Row
        """,
        """
        import io, typing
        Closes, File, Row = x
        assert isinstance(io.BytesIO(), Closes) and not isinstance(1, Closes) and File().open
        with raises(TypeError): Closes()
        assert typing.is_typeddict(Row) and Row.__required_keys__ == {"key"}
        assert Row(key=1) == {"key": 1}
        assert Row.__annotations__["tag"].__metadata__[0]() == 1
        """,
    )


@since(3, 12)
def test_type_parameter_syntax(travels):
    travels(
        """
        type Tree = list[Tree] | int
        type Pair[T] = tuple[T, T]
        class Box[T: int, **P]:
            def get(self) -> T: ...
        def first[T](items: list[T]) -> T: return T
        x = Tree, Pair, Box, first
        """,
        """
        Tree, Pair, Box, first = x
        assert Tree.__value__ == list[Tree] | int and Pair.__value__[int] == tuple[int, int]
        T = Box.__type_params__[0]
        assert T.__bound__ is int and T.__infer_variance__
        assert Box.get.__annotations__["return"] is T
        assert first([]) is first.__type_params__[0] and Tree.__module__ == Box.__module__
        """,
    )


@since(3, 13)
def test_defaults_of_type_variables(travels):
    travels("import typing; x = typing.TypeVar('T', default=int)", "assert x.__default__ is int")


@since(3, 14)
def test_annotations_that_cannot_be_evaluated(travels):
    travels(
        """
        import dataclasses
        @dataclasses.dataclass
        class Job:
            model: OnlyForTypeCheckers
            def run(self, data: list[AlsoMissing]) -> int: return 1
        x = Job(2)
        """,
        "assert (x.model, x.run(0), x.run.__annotations__['return']) == (2, 1, int)",
    )


@needs("typing_extensions")
def test_typing_extensions(travels):
    travels(
        """
        import typing_extensions as te
        T = te.TypeVar("T", default=int)
        class Row(te.TypedDict):
            key: te.ReadOnly[int]
        x = T, Row, te.TypeAliasType("Items", list[T], type_params=(T,))
        """,
        """
        T, Row, Items = x
        assert T.__default__ is int and T.has_default() and Row.__readonly_keys__ == {"key"}
        assert Items.__value__ == list[T]
        """,
    )


@needs("cloudpickle")
def test_a_type_variable_comes_home_as_itself():
    import typing

    variable, new_type = typing.TypeVar("variable"), typing.NewType("new_type", int)
    assert anypickle.loads(anypickle.dumps([variable, new_type])) == [variable, new_type]
