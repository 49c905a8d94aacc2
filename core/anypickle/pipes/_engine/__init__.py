"""Iterating a graph of stages, and saving and restoring its position."""
