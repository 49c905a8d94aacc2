"""Calls, results and exceptions as messages that any engine's pickler can move."""
