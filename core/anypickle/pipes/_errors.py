"""The errors of pipes."""

from .. import AnypickleError


class PipeError(AnypickleError, RuntimeError):
    """A pipe cannot do what was asked."""


class StateError(PipeError, ValueError):
    """A position cannot be saved or restored."""


class BufferFullError(PipeError, BufferError):
    """A stage would have to hold more items than it may."""


class OneShotError(StateError, TypeError):
    """The items cannot be had a second time."""


def stale(pipe: object) -> PipeError:
    return PipeError(
        f"this iterator over {pipe!r} is no longer valid: a newer one has reset the pipe, which "
        "has one live iterator. To read its items twice at once, use fork(2)."
    )
