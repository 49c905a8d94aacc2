"""Reducers for what pickle refuses or gets wrong. Each module covers one family of types."""
