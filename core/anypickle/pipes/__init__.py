"""Data pipelines that serialize under any backend, and resume exactly where they stopped."""

from . import rebuild  # noqa: F401  (it gives the stages their permanent names)
from ._errors import PipeError
from ._graph import traverse
from ._pipe import Pipe, functional
from ._profile import profile
from ._sources import lines, source
from ._state import fast_forward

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

for _name in __all__:
    globals()[_name].__module__ = __name__
