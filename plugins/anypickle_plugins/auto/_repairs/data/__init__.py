"""Repairs for instances."""
