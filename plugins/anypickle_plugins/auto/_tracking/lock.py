"""The lock under which one thread at a time changes what this package tracks."""

import contextlib
import threading
from collections.abc import Iterator

from anypickle import toolkit

_lock = threading.RLock()


@contextlib.contextmanager
def exclusively() -> Iterator[None]:
    with toolkit.delaying_forks(), _lock:
        yield
