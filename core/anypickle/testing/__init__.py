"""Checks for your tests: `assert_roundtrip`, and for plugin authors `BackendContract`."""

from typing import TYPE_CHECKING

from ._roundtrip import assert_roundtrip

__all__ = ["BackendContract", "assert_roundtrip"]

if TYPE_CHECKING:
    from ._contract import BackendContract
else:

    def __getattr__(name: str) -> object:
        # It needs pytest, which users of unittest may not have.
        if name == "BackendContract":
            from ._contract import BackendContract

            return BackendContract
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
