"""Who holds a lock, and who waits on a condition, which `threading` does not tell."""

from typing import Any


def is_free(lock: Any) -> bool:
    """Return whether nobody holds a lock. Before Python 3.14, only an RLock's repr says so."""
    return repr(lock).startswith("<unlocked")


def waiters_of(condition: Any) -> int:
    return len(condition._waiters)


def lock_of(condition: Any) -> Any:
    return condition._lock
