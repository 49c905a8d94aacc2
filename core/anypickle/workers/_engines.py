"""What `task` has to know about the engines that call it."""

import functools
import sys
from types import FrameType
from typing import Any, NamedTuple

# Each engine's worker loop, and a variable that it has only while it runs a task.
_LOOPS = {"worker": "job", "_process_worker": "call_item"}
_ENGINES = ("multiprocessing.pool", "concurrent.futures.process", "joblib.", "loky.")


class Errand(NamedTuple):
    #: In a `multiprocessing.Pool`, the numbers of the job and of this part of it.
    pool_job: tuple[int, int] | None


def errand_of(task: object, frame: FrameType | None) -> Errand | None:
    """Not None if a value returned to `frame` is sure to be pickled, unseen by any user's code."""
    if frame is None or not _module_of(frame).startswith(_ENGINES) or _callee(frame) is not task:
        return None  # which includes a call by `sorted` or `reduce`, as they leave no frame
    while frame is not None and _module_of(frame).startswith(_ENGINES):
        if (variable := _LOOPS.get(frame.f_code.co_name)) is not None:
            names = frame.f_locals
            # A pool of threads runs the same loop.
            if _module_of(frame.f_back) != "multiprocessing.process" or variable not in names:
                return None
            return Errand((names["job"], names["i"]) if variable == "job" else None)
        frame = frame.f_back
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
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "_handle_results":
        frame = frame.f_back
    if frame is None or _module_of(frame) != "multiprocessing.pool":
        return False
    if (pending := frame.f_locals["cache"].get(pool_job[0])) is not None:
        deliver = pending._set

        def deliver_failure(part: int, outcome: Any) -> None:
            deliver(part, (False, error) if part == pool_job[1] else outcome)

        pending._set = deliver_failure
    return True


def _module_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")) if frame is not None else ""
