import collections
import dataclasses
import datetime
import enum
import json
import pathlib
import re

import pytest

import anypickle
from anypickle.checkpoint import jsonable
from tests.support import needs


class Mode(enum.StrEnum):
    FAST = "fast"


class Text(str):
    pass


@dataclasses.dataclass
class Config:
    value: object


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({1: (True, None), None: {10, 9, "a"}}, {"1": [True, None], "null": [9, 10, "a"]}),
        ({Mode.FAST: Config(Mode.FAST)}, {"fast": {"value": "fast"}}),
        ([pathlib.PurePosixPath("a/b"), Text("t"), range(2)], ["a/b", "t", [0, 1]]),
        ([collections.deque([1]), {"k": 2}.values(), *[[0]] * 2], [[1], [2], [0], [0]]),
        ([datetime.date(2020, 1, 2), datetime.timedelta(minutes=1)], ["2020-01-02", 60.0]),
        ([float("nan"), -float("inf")], ["NaN", "-Infinity"]),
    ],
)
def test_conversions(value, expected):
    assert repr(jsonable(value)) == repr(expected)
    assert json.loads(json.dumps(jsonable(value), allow_nan=False)) == expected


@needs("numpy")
def test_numpy():
    import numpy as np

    values = [np.float32(0.5), np.int8(1), np.True_, np.eye(1), np.str_("s"), np.longdouble(2)]
    values += np.dtype("f4"), np.datetime64("2020-01-02"), np.timedelta64(10**9, "ns")
    assert (
        repr(jsonable(values)) == "[0.5, 1, True, [[1.0]], 's', 2.0, 'float32', '2020-01-02', 1.0]"
    )
    with pytest.raises(anypickle.DumpError, match=r"value\[0\]: .* complex"):
        jsonable(np.array([1j]))


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (
            {"a": [Config(object())]},
            "value['a'][0].value: JSON has no form for an instance of object",
        ),
        ([b"bytes"], "value[0]"),
        ([Config], "value[0]"),
        ({(1, 2): 3}, "value.<key (1, 2)>"),
        ({1: "a", "1": "b"}, "another key is '1'"),
        (cycle(), "value[0]: it contains itself"),
    ],
)
def test_refusals(value, text):
    with pytest.raises(anypickle.DumpError, match=re.escape(text)):
        jsonable(value)


def test_no_library_is_imported(site):
    site.run("""
        import pathlib, sys
        from anypickle import checkpoint
        checkpoint.save([1], "state", metadata={"path": pathlib.Path()})
        assert checkpoint.load("state", allow=["numpy", "torch"]) == [1]
        assert not {"numpy", "torch", "omegaconf", "cloudpickle", "dill"} & sys.modules.keys()
    """)


def test_state_hooks_apply_to_records_of_every_layout_and_leave_them_as_they_are():
    Login = collections.namedtuple("Login", "user token")
    frozen = dataclasses.make_dataclass("Frozen", ["token", "inner"], frozen=True, slots=True)
    value = {"held": [frozen("secret", Login("ada", "secret"))]}
    with anypickle.state_hook(lambda _, fields: fields | {"token": None}, fields=True, of=object):
        assert jsonable(value) == {"held": [{"token": None, "inner": ["ada", None]}]}
    assert value["held"][0].token == "secret"
