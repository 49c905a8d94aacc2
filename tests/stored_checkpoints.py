"""The checkpoints of format 2 in tests/stored: the cells that wrote them, and a later notebook."""

import enum

KEY = b"0123456789abcdef"

THEN = f"""
import dataclasses, enum, functools, http, typing
from anypickle import checkpoint
from tests import stored_checkpoints
class Phase(enum.Flag):
    WARMUP, DONE, GONE = 1, 2, 4
@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    low: int
    high: int
class Place(typing.NamedTuple):
    lat: int
    lon: int
@functools.cache
def version(): return RATE
RATE = 1
state = [Phase.WARMUP | Phase.DONE, Span(1, 9), Place(52, 13), version, stored_checkpoints.Size.BIG]
checkpoint.save(state, "fields-signed.ckpt", key={KEY}, metadata={{"step": 7}})
checkpoint.save_session("session.ckpt")
"""

TODAY = """
import dataclasses, enum, typing
class Phase(enum.Flag):
    DONE, NEW, WARMUP = 1, 2, 4
@dataclasses.dataclass(frozen=True, slots=True)
class Span:
    high: int
    low: int
class Place(typing.NamedTuple):
    lon: int
    lat: int
def version(): return 2
"""

CHECKS = """
phase, span, place, function, size = state
assert {each.name for each in phase} == {"WARMUP", "DONE"} and size.name == "BIG"
assert (span.low, span.high, place.lat, place.lon) == (1, 9, 52, 13)
assert function() == (2 if IS_DEFINED else 1)
"""


class Size(enum.Enum):
    BIG = 1
