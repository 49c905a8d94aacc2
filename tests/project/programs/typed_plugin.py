"""What a plugin's author writes must pass mypy. `tox -e types` checks it."""

import io
import struct
from collections.abc import Callable
from typing import Any

import anypickle


class Chunked(anypickle.Backend):
    name = "chunked"

    def encode(self, obj: Any, protocol: int, buffer_callback: Any) -> tuple[list[bytes], bool]:
        return [repr(obj).encode()], False


class Persisting(anypickle.Pickler):
    def persistent_id(self, obj: Any) -> str | None:
        return "id" if obj is ... else None


@anypickle.hookimpl
def anypickle_reducers() -> dict[str, dict[type, Callable[[Any], Any]]]:
    return {}


with anypickle.reducers({struct.Struct: lambda each: (struct.Struct, (each.format,))}):
    Persisting(io.BytesIO(), anypickle.HIGHEST_PROTOCOL).dump(...)
