"""The backend in force follows the work to other processes and machines."""

from .._publishing import publish as _publish
from ._engines.context import get_context
from ._engines.executors import ProcessPoolExecutor, wrap_executor
from ._engines.task import task
from ._shared import shared

__all__ = ["ProcessPoolExecutor", "get_context", "shared", "task", "wrap_executor"]

_publish(__name__, map(globals().get, __all__))

from . import rebuild  # noqa: E402, F401  (the permanent names, for what has no public one)
