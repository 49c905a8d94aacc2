"""Keeping a worker's `__main__` in step with the caller's."""
