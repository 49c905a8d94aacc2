import collections
import threading
import types

import pytest

import anypickle
from tests.support import check_roundtrip


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
@pytest.mark.parametrize("dict_first", [True, False])
def test_views_stay_live_beside_their_dict(kind, dict_first):
    table = kind(a=1)
    views = [table.keys(), table.values(), table.items(), types.MappingProxyType(table)]
    obj = {"table": table, "views": views} if dict_first else {"views": views, "table": table}
    code = """
        x["table"]["b"] = 2
        assert list(map(list, x["views"])) == [["a", "b"], [1, 2], [("a", 1), ("b", 2)], ["a", "b"]]
    """
    check_roundtrip(obj, code)


def test_a_lone_view_takes_only_what_it_shows():
    assert b"secret" not in anypickle.dumps([{"k": "secret"}.keys(), {"secret": 1}.values()])
    check_roundtrip({"k": threading.Lock()}.keys(), "assert x & {'k', 'z'} == {'k'}")


def test_a_dict_that_holds_its_own_view():
    table = {}
    table["keys"] = table.keys()
    check_roundtrip(table["keys"], "assert list(x) == ['keys']")
    check_roundtrip(table, "x['b'] = 1; assert list(x['keys']) == ['keys', 'b']")


def test_memoryviews():
    memory = bytearray(range(8))
    views = memoryview(memory).cast("B", (2, 4)), memoryview(b"abcd")[::2], memoryview(b"")
    code = """
        memory, grid, strided, empty = x
        memory[4] = 9
        assert grid[1, 0] == 9 and strided == b"ac" and strided.readonly and empty == b""
    """
    check_roundtrip([memory, *views], code)


def test_a_view_of_part_of_a_buffer_that_travels_too_stays_live():
    memory = bytearray(b"abcd")
    check_roundtrip([memory, memoryview(memory)[1:3]], "x[0][1] = 0; assert x[1] == b'\\0c'")
