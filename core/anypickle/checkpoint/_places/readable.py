"""What a place gives to be read."""

from typing import IO, NamedTuple


class Readable(NamedTuple):
    file: IO[bytes]
    #: None if it cannot be known beforehand. Then the file only goes forward, past its first bytes.
    size: int | None
    #: Whether it has a descriptor that can be mapped, and read by several threads.
    is_on_disk: bool
    #: Whether other data may follow a checkpoint in it.
    is_shared: bool = False
