"""The insides of multiprocessing, concurrent.futures, and loky and joblib, which copy their code.

Importing this module imports none of them.
"""

import functools
import sys
from collections.abc import Collection, Mapping
from types import FrameType
from typing import Any, NamedTuple

from .interpreter import calling_frame, frames_from, module_of

# Each engine's worker loop, and a variable that it has only while it runs a task.
_LOOPS = {"worker": "job", "_process_worker": "call_item"}
_ENGINES = ("multiprocessing.pool", "concurrent.futures.process", "joblib.", "loky.")


def multiprocessing_types() -> Collection[type]:
    """The live table of its reducers, for connections and tensors. The public way copies it."""
    reduction = sys.modules.get("multiprocessing.reduction")
    return () if reduction is None else reduction.ForkingPickler._extra_reducers


def is_lokys(pickler_class: type) -> bool:
    """Whether it is loky's subclass of the `Pickler` that it was given. joblib has a copy."""
    return pickler_class.__module__.endswith("loky.backend.reduction")


def without_lokys_stopgaps(table: Mapping[type, Any]) -> dict[type, Any]:
    """Its reducers for methods and partials date from Python 2, and lose what pickle keeps."""
    names = ("_reduce_method", "_reduce_partial")
    return {k: v for k, v in table.items() if getattr(v, "__name__", None) not in names}


def is_pickling_for_a_new_process() -> bool:
    """Only then do locks and queues let themselves be pickled."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None


def change_class(future: Any, cls: type) -> None:
    """The standard pool makes its own futures. A second one adds a tenth to a tiny task's time."""
    future.__class__ = cls


class FeederErrors:
    """A mixin for a `Queue`, whose feeder thread would print an error and drop the item."""

    def replace_unsent(self, item: Any, error: Exception) -> bool:
        raise NotImplementedError

    def _on_queue_feeder_error(self, error: Exception, item: Any) -> None:
        if not self.replace_unsent(item, error):
            super()._on_queue_feeder_error(error, item)  # type: ignore[misc]


class WorkerCall(NamedTuple):
    """A call by a pool's worker loop, which pickles the result before any user's code sees it."""

    #: In a `multiprocessing.Pool`, the numbers of the job and of this part of it.
    pool_job: tuple[int, int] | None


def worker_call(task: object, caller: FrameType | None) -> WorkerCall | None:
    """None if anything else calls `task`. No engine tells a function who is calling it."""
    if caller is None or not module_of(caller).startswith(_ENGINES) or _callee(caller) is not task:
        return None  # which includes a call by `sorted` or `reduce`, as they leave no frame
    for frame in frames_from(caller):
        if not module_of(frame).startswith(_ENGINES):
            break
        if (variable := _LOOPS.get(frame.f_code.co_name)) is not None:
            names = frame.f_locals
            # A pool of threads runs the same loop.
            if module_of(frame.f_back) != "multiprocessing.process" or variable not in names:
                return None
            return WorkerCall((names["job"], names["i"]) if variable == "job" else None)
    return None


def _callee(frame: FrameType) -> object:
    """The function that an engine's frame means to call."""
    names = frame.f_locals
    if frame.f_code.co_name in ("mapstar", "starmapstar"):
        callee = names["args"][0]
    else:
        callee = names.get("func", names.get("fn", getattr(names.get("call_item"), "fn", None)))
    if callee is None:  # loky's call item is itself the caller
        callee = getattr(names.get("self"), "fn", None)
    return callee.func if type(callee) is functools.partial else callee


def fail_pool_job(pool_job: tuple[int, int], error: BaseException) -> bool:
    """Have the result that a `Pool` is unpickling count as `error`. Returns whether it will.

    Raising would end the pool's result thread, and all its jobs would wait for ever.
    """
    frames = frames_from(calling_frame())
    frame = next((each for each in frames if each.f_code.co_name == "_handle_results"), None)
    if frame is None or module_of(frame) != "multiprocessing.pool":
        return False
    if (pending := frame.f_locals["cache"].get(pool_job[0])) is not None:
        deliver = pending._set

        def deliver_failure(part: int, outcome: Any) -> None:
            deliver(part, (False, error) if part == pool_job[1] else outcome)

        pending._set = deliver_failure
    return True
