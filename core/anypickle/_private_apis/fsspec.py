"""Where fsspec's `simplecache` has its copy of a file. Its `pop_from_cache` leaves that there."""

import os
from typing import Any


def forget_simply_cached(system: Any, path: str) -> None:
    if isinstance(copy := system._check_file(path), str):
        os.unlink(copy)
