import fractions
import itertools
import logging
import re
import struct

import pytest

from tests.support import check_roundtrip

MATCHES = {
    "search": re.compile(r"(?P<n>\d+)(x)?").search("room 12 and 13", 2, 9),
    "fullmatch": re.fullmatch(rb"a*?", b"aaa"),
    "later": list(re.finditer(r"(?<= )\w", "a b c"))[1],
    "after an empty one": list(re.finditer(r"|a", "a"))[1],
}


@pytest.mark.parametrize("match", MATCHES.values(), ids=MATCHES)
def test_matches(match):
    facts = "x.regs, x.pos, x.endpos, x.lastgroup, x.string, x.re.pattern"
    check_roundtrip(match, f"assert ({facts}) == {eval(facts, {'x': match})}")


def test_a_match_far_into_a_text():
    *_, last = re.finditer(r"\d", "1" + " " * 20_000 + "2")
    check_roundtrip(last, "assert x[0] == '2' and (x.start(), x.pos) == (20_001, 0)")


@pytest.mark.parametrize(
    "arguments", [(3,), (3, 2), (0.5,), (10**30,), (fractions.Fraction(1, 2), 1)], ids=str
)
def test_counters(arguments):
    counter, twin = itertools.count(*arguments), itertools.count(*arguments)
    next(counter)
    expected = list(map(str, itertools.islice(twin, 1, 3)))
    check_roundtrip(counter, f"assert [str(next(x)), str(next(x))] == {expected}")


def test_repeaters_structs_and_loggers():
    obj = itertools.repeat([1], 2), itertools.repeat(5), struct.Struct("<H"), logging.getLogger("a")
    code = """
        import logging
        assert list(x[0]) == [[1], [1]] and next(x[1]) == 5 and x[2].pack(1) == b"\\1\\0"
        assert x[3] is logging.getLogger("a")
    """
    check_roundtrip(obj, code)


def test_subclasses_with_their_own_constructor(travels):
    travels(
        """
        import collections, functools
        class Span(collections.namedtuple("Span", "start stop")):
            def __new__(cls, length): return super().__new__(cls, 0, length)
        class Power(functools.partial):
            def __new__(cls, *, exponent): return super().__new__(cls, pow, exp=exponent)
        x = Span(3), Power(exponent=2)
        """,
        "assert x[0] == (0, 3) and x[1](3) == 9",
    )


def test_a_context_manager_as_decorator_and_the_environment(travels):
    travels(
        """
        import contextlib
        from os import environ
        @contextlib.contextmanager
        def marked(value):
            environ["MARK"] = value
            yield
        x = marked("set")(lambda: 1)
        """,
        "import os; assert x() == 1 and os.environ['MARK'] == 'set'",
    )


def test_structures_of_plain_values(travels):
    travels(
        """
        import ctypes
        class Point(ctypes.BigEndianStructure):
            _fields_ = [("x", ctypes.c_int16), ("flags", ctypes.c_uint8, 3)]
        class Either(ctypes.Union): _fields_ = [("n", ctypes.c_int), ("text", ctypes.c_char * 4)]
        class Shape(ctypes.Structure):
            _anonymous_ = ["either"]
            _fields_ = [("points", Point * 2), ("either", Either)]
        x = Shape((Point(1, 2), Point(3, 4)), Either(5))
        """,
        "assert (x.points[1].x, x.n, type(x)().n, bytes(x)[:2]) == (3, 5, 0, b'\\0\\1')",
    )
