"""Choosing the backend, and the public functions that act on that choice."""
