"""Data pipelines that serialize under any backend, and resume exactly where they stopped."""

from .._publishing import publish as _publish
from ._engine.graph import traverse
from ._engine.state import fast_forward
from ._errors import BufferFullError, OneShotError, PipeError, StateError
from ._pipe import Pipe, functional
from ._profile import profile
from ._stages.lines import lines
from ._stages.sources import source

__all__ = [
    "Pipe",
    "PipeError",
    "fast_forward",
    "functional",
    "lines",
    "profile",
    "source",
    "traverse",
]

_publish(__name__, map(globals().get, __all__))
_publish(__name__, [BufferFullError, OneShotError, StateError])

from . import rebuild  # noqa: E402, F401  (the permanent names, for what has no public one)
