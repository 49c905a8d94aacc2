"""The serializer object, for libraries that take one in place of a pickle module."""

import functools
from collections.abc import Iterable
from typing import Any

from .._allowlist.allow_list import Allow, AllowList, restricted
from .._backends.backend import Backend, BufferCallback, Bytes
from .._errors import BackendError
from .._io.reading import load_bytes, load_stream, pickle_options
from .._io.streams import Readable, Writable
from .dump_and_load import dump, dumps
from .selection import Choice, backend


class Serializer:
    """`dumps`, `dump`, `loads` and `load` with a backend and `allow=` bound. See `serializer`."""

    def __init__(self, chosen: Backend | None = None, allow: Allow | None = None) -> None:
        if allow is not None:
            # A copy, since an iterator would be empty at the second load.
            allow = (allow,) if isinstance(allow, str | type) else tuple(allow)
            AllowList(allow, None)  # reports a bad entry now
        self._chosen, self._allow = chosen, allow

    def dumps(
        self,
        obj: Any,
        protocol: int | None = None,
        *,
        buffer_callback: BufferCallback | None = None,
        fix_imports: bool = True,
    ) -> bytes:
        """As `anypickle.dumps`."""
        return dumps(obj, protocol, **self._options(buffer_callback, fix_imports))

    def dump(
        self,
        obj: Any,
        file: Writable,
        protocol: int | None = None,
        *,
        buffer_callback: BufferCallback | None = None,
        fix_imports: bool = True,
    ) -> None:
        """As `anypickle.dump`."""
        dump(obj, file, protocol, **self._options(buffer_callback, fix_imports))

    def loads(
        self,
        data: Bytes,
        /,
        *,
        buffers: Iterable[Any] | None = None,
        encoding: str = "ASCII",
        errors: str = "strict",
        fix_imports: bool = True,
    ) -> Any:
        """As `anypickle.loads`."""
        return self._read(load_bytes, data, pickle_options(buffers, encoding, errors, fix_imports))

    def load(
        self,
        file: Readable,
        *,
        buffers: Iterable[Any] | None = None,
        encoding: str = "ASCII",
        errors: str = "strict",
        fix_imports: bool = True,
    ) -> Any:
        """As `anypickle.load`."""
        return self._read(load_stream, file, pickle_options(buffers, encoding, errors, fix_imports))

    def _options(self, callback: BufferCallback | None, fix_imports: bool) -> dict[str, Any]:
        return {"backend": self._chosen, "buffer_callback": callback, "fix_imports": fix_imports}

    def _read(self, read: Any, source: Any, options: dict[str, Any]) -> Any:
        lenient = functools.partial(read, despite_pin=True)
        return restricted(self._allow, lenient, source, self._chosen, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._chosen, self._allow)

    def __repr__(self) -> str:
        allow = "" if self._allow is None else f", allow={self._allow!r}"
        return f"<serializer of {self._chosen or 'the backend in force'}{allow}>"


def serializer(*choices: Choice, allow: Allow | None = None, **options: Any) -> Serializer:
    """An object with `dumps`, `dump`, `loads` and `load`, which write and check whole payloads.

    Choices and options are those of `backend`. Without a choice it follows the backend in force.
    """
    if options and not choices:
        raise BackendError(
            f"serializer() got the options {', '.join(options)} but no backend that takes them. "
            'Name one, as in serializer("dill", recurse=False).'
        )
    return Serializer(backend(*choices, **options).value if choices else None, allow)
