"""The built-in set of reducers "locks": a lock that nobody uses arrives as a new one."""

import threading
from typing import Any

from .._errors import DumpError
from .._private_apis.locks import is_free, lock_of, waiters_of


def reduce_lock(lock: Any) -> tuple[Any, ...]:
    if not is_free(lock):
        raise DumpError("somebody holds this lock\nSend it outside the `with` block that takes it.")
    return threading.RLock if type(lock) is type(threading.RLock()) else threading.Lock, ()


def reduce_condition(condition: threading.Condition) -> tuple[Any, ...]:
    if waiters_of(condition):
        raise DumpError("a thread waits on it\nSend it when no thread does, or leave it out.")
    return threading.Condition, (lock_of(condition),)


#: Events, semaphores, barriers and queues consist of these, so they arrive with their state.
LOCKS = {
    type(threading.Lock()): reduce_lock,
    type(threading.RLock()): reduce_lock,
    threading.Condition: reduce_condition,
}
