"""Telling what a file is, without running any of it."""
