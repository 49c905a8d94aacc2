"""The core's uses of what other libraries do not promise to keep, in one module for each.

tests/core/private_apis has a test for each use, which fails by name when the library changes.
"""
