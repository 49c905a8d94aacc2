"""The serializer object, for libraries that take one in place of a pickle module."""

from collections.abc import Iterable
from typing import Any

from .._allowlist.allow_list import Allow, AllowList, restricted
from .._backends.backend import Backend, BufferCallback, Bytes
from .._errors import BackendError
from .._io.codec import Codec, Codecs
from .._io.reading import load_bytes, load_payload, load_stream, pickle_options
from .._io.streams import Readable, Writable, check_writable, write_all
from .._io.writing import write_payload
from .dump_and_load import small_dumps
from .selection import Choice, backend, current_backend, readers_for


class Serializer:
    """`dumps`, `dump`, `loads` and `load`, with bound options. See `serializer`."""

    def __init__(
        self,
        chosen: Backend | None = None,
        allow: Allow | None = None,
        codecs: Iterable[Codec] = (),
    ) -> None:
        if allow is not None:
            # A copy, since an iterator would be empty at the second load.
            allow = (allow,) if isinstance(allow, str | type) else tuple(allow)
            AllowList(allow, None)  # reports a bad entry now
        row = Codecs(codecs)
        self._chosen, self._allow, self._codecs = chosen, allow, row if row.names else None

    def dumps(
        self,
        obj: Any,
        protocol: int | None = None,
        *,
        buffer_callback: BufferCallback | None = None,
        fix_imports: bool = True,
    ) -> bytes:
        """As `anypickle.dumps`. With codecs, no buffer is left out of band."""
        if self._codecs:
            return b"".join(self._sealed(self._codecs, obj, protocol, fix_imports))
        if protocol is None and buffer_callback is None:
            return small_dumps(obj, self._chosen)
        return b"".join(write_payload(obj, self._writer(), protocol, buffer_callback, fix_imports))

    def dump(
        self,
        obj: Any,
        file: Writable,
        protocol: int | None = None,
        *,
        buffer_callback: BufferCallback | None = None,
        fix_imports: bool = True,
    ) -> None:
        """As `anypickle.dump`. With codecs, no buffer is left out of band."""
        check_writable(file)
        if self._codecs:
            pieces = self._sealed(self._codecs, obj, protocol, fix_imports)
        else:
            pieces = write_payload(obj, self._writer(), protocol, buffer_callback, fix_imports)
        for piece in pieces:
            write_all(file, piece)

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
        options = pickle_options(buffers, encoding, errors, fix_imports)
        if self._codecs:
            return self._read(load_payload, *self._codecs.open_bytes(data), options=options)
        return self._read(load_bytes, data, options=options)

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
        options = pickle_options(buffers, encoding, errors, fix_imports)
        if self._codecs:
            return self._read(load_payload, *self._codecs.open_stream(file), options=options)
        return self._read(load_stream, file, options=options)

    def _writer(self) -> Backend:
        return self._chosen or current_backend()

    def _sealed(self, codecs: Codecs, obj: Any, protocol: Any, fix_imports: bool) -> list[Bytes]:
        # A buffer that went out of band would be neither signed nor encrypted.
        return codecs.seal(write_payload(obj, self._writer(), protocol, None, fix_imports))

    def _read(self, read: Any, *source: Any, options: dict[str, Any]) -> Any:
        readers = readers_for(self._chosen)._replace(is_lenient=self._chosen is not None)
        return restricted(self._allow, read, *source, readers, options)

    def __reduce__(self) -> tuple[Any, ...]:
        codecs = [self._codecs.codecs] if self._codecs else []
        return type(self), (self._chosen, self._allow, *codecs)

    def __repr__(self) -> str:
        allow = "" if self._allow is None else f", allow={self._allow!r}"
        # By their names, since another's repr may show a key.
        codecs = f", codecs={list(self._codecs.names)}" if self._codecs else ""
        return f"<serializer of {self._chosen or 'the backend in force'}{allow}{codecs}>"


def serializer(
    *choices: Choice, allow: Allow | None = None, codecs: Iterable[Codec] = (), **options: Any
) -> Serializer:
    """Return an object with `dumps`, `dump`, `loads` and `load`, which deal in whole payloads.

    Choices and options are those of `backend`. Without a choice it follows the backend in force.
    `codecs` encode each payload in the order given, and all data that lacks them is refused.
    """
    if options and not choices:
        raise BackendError(
            f"serializer() got the options {', '.join(options)} but no backend that takes them. "
            'Name one, as in serializer("dill", recurse=False).'
        )
    return Serializer(backend(*choices, **options).value if choices else None, allow, codecs)
