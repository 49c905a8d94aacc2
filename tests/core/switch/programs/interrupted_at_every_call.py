"""Interrupts wherever Python looks for signals: as a function starts, or one in C ends."""

import fractions
import itertools
import sys

import anypickle

DATA = anypickle.dumps(1)
UNLISTED = anypickle.dumps(fractions.Fraction(1, 3))
sys.unraisablehook = lambda _: None


def interrupt(call, moment):
    """Returns the interrupt, which a notebook too keeps, or None if `call` ends before it."""
    events = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(events) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        call()
        sys.setprofile(None)
    except KeyboardInterrupt as error:
        return error
    return None


for call in (
    lambda: anypickle.dumps([1], backend="pickle"),
    lambda: anypickle.explain([1], backend="pickle"),
    lambda: anypickle.loads(DATA, allow=()),
):
    call()
    for moment in itertools.count():
        error = interrupt(call, moment)
        assert anypickle.current_backend().name == "auto"
        assert anypickle.loads(UNLISTED) == fractions.Fraction(1, 3)
        if error is None:
            break
    assert moment > 10
