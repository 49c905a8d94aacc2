"""Replacing and deleting files so that a crash loses nothing."""
