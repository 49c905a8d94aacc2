import os
import sys
import tracemalloc

import pytest

import anypickle


def peak_memory(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_dump_copies_no_large_array_and_dumps_copies_it_once():
    array = pytest.importorskip("numpy").ones(2_000_000)
    anypickle.dumps(array[:1])
    with open(os.devnull, "wb") as file:
        assert peak_memory(anypickle.dump, {"weights": array}, file) < 0.05 * array.nbytes
    assert peak_memory(anypickle.dumps, {"weights": array}) < 1.05 * array.nbytes


def test_the_recursion_limit_is_never_raised():
    class Watches:
        def __reduce__(self):
            limits.add(sys.getrecursionlimit())
            return list, ([Watches()],)

    limits = set()
    with pytest.raises(anypickle.DumpError, match="nested too deeply"):
        anypickle.dumps(Watches())
    assert limits == {sys.getrecursionlimit()}
