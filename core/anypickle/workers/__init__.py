"""The backend in force follows the work to other processes and machines."""

from ._executors import ProcessPoolExecutor, wrap_executor
from ._task import task

__all__ = ["ProcessPoolExecutor", "task", "wrap_executor"]

for _name in __all__:
    globals()[_name].__module__ = __name__
