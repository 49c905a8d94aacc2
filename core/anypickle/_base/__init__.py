"""Errors, scopes, and questions about objects. Nothing here knows of backends."""
