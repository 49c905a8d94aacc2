"""`loads` and `load`."""

import contextlib
import functools
import io
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from . import _payload
from ._allow import Allow, in_force, restricting
from ._backend import Backend, Bytes, links_of
from ._errors import (
    BackendError,
    EmptyPayloadError,
    ForbiddenError,
    LoadError,
    UnavailableReaderError,
    UnknownBackendError,
    UnknownReaderError,
    summarize,
)
from ._headerless import load_headerless
from ._naming import public_module
from ._pickler_backend import PicklerBackend, derive
from ._registry import configure
from ._selection import Choice, current_backend, get_backend
from ._streams import Readable, Replay, read_up_to


def loads(
    data: Bytes,
    /,
    *,
    backend: Choice | None = None,
    buffers: Iterable[Any] | None = None,
    allow: Allow | None = None,
    encoding: str = "ASCII",
    errors: str = "strict",
    fix_imports: bool = True,
) -> Any:
    """The object in a payload, or in what pickle, cloudpickle or dill wrote.

    The header chooses the reader. `backend=` pins it, and forbids all other data.
    Loading runs code that the data names. `allow=` lists the only globals that it may reach.
    """
    pinned = None if backend is None else get_backend(backend)
    options = _pickle_options(buffers, encoding, errors, fix_imports)
    if allow is None:
        return _load_bytes(data, pinned, options)
    with restricting(allow):
        return _load_bytes(data, pinned, options)


def load(
    file: Readable,
    *,
    backend: Choice | None = None,
    buffers: Iterable[Any] | None = None,
    allow: Allow | None = None,
    encoding: str = "ASCII",
    errors: str = "strict",
    fix_imports: bool = True,
) -> Any:
    """Read one object from a binary stream, and not a byte more. See `loads`.

    Raises `EOFError` only if the stream ends between two objects.
    """
    if not hasattr(file, "read"):
        raise TypeError(f"anypickle.load needs an open binary stream, not {type(file).__name__}")
    pinned = None if backend is None else get_backend(backend)
    options = _pickle_options(buffers, encoding, errors, fix_imports)
    with restricting(allow):
        start = _read_signature(file)
        if not start:
            raise EOFError("the stream holds no more objects")
        if not _payload.is_payload(start):
            return load_unless_pinned(Replay(start, file), pinned, options)
        return load_payload(*read_payload(file, start), pinned, options)


def read_payload(file: Readable, start: bytearray) -> tuple[_payload.Header, memoryview]:
    start += read_up_to(file, _payload.FIXED_SIZE - len(start))
    start += read_up_to(file, _payload.header_size(start) - len(start))
    header = _payload.parse_header(start)
    return header, memoryview(read_up_to(file, header.body_size))


def _load_bytes(data: Bytes, pinned: Backend | None, options: dict[str, Any]) -> Any:
    view = _payload.byte_view(data)
    if _payload.is_payload(view):
        return load_payload(*_payload.split(view), pinned, options)
    if not view:
        raise EmptyPayloadError("the data is empty")
    return load_unless_pinned(io.BytesIO(data), pinned, options)


def _pickle_options(
    buffers: Iterable[Any] | None, encoding: str, errors: str, fix_imports: bool
) -> dict[str, Any]:
    return {"buffers": buffers, "encoding": encoding, "errors": errors, "fix_imports": fix_imports}


def _read_signature(file: Readable) -> bytearray:
    # A plain pickle can be two bytes long, and reading past it would block or eat the next one.
    start = bytearray()
    while len(start) < _payload.SIGNATURE_SIZE and _payload.could_be_payload(start):
        byte = read_up_to(file, 1)
        if not byte:
            break
        start += byte
    return start


def load_unless_pinned(
    file: Any, pinned: Backend | None, options: dict[str, Any], names: set[str] | None = None
) -> Any:
    """`names` receives those of the globals that the pickle used."""
    if pinned is not None:
        raise ForbiddenError(
            f"the data has no anypickle header, and only backend {pinned.name!r} is allowed. "
            "Leave out backend= to load a plain pickle."
        )
    with as_load_error("a plain pickle"):
        return load_headerless(file, options, set() if names is None else names)


def load_payload(
    header: _payload.Header, body: memoryview, pinned: Backend | None, options: dict[str, Any]
) -> Any:
    _payload.verify(header, body)
    return decode_payload(header, body, pinned, options)


def decode_payload(
    header: _payload.Header, body: memoryview, pinned: Backend | None, options: dict[str, Any]
) -> Any:
    """The object in a body that has been verified."""
    reader, restriction = admit(header, pinned), in_force.get()
    with as_load_error(f"a payload of backend {reader.name!r}"):
        if restriction is None:
            return reader.decode(body, **options)
        from ._restricted import guards_of, load_restricted

        return load_restricted(io.BytesIO(body), restriction, guards_of(reader), options)


def admit(header: _payload.Header, pinned: Backend | None = None) -> Backend:
    """The backend to read a payload with, unless its header rules that out."""
    if in_force.get() is not None:
        from ._restricted import cannot_enforce

        if not header.is_pickle:
            raise cannot_enforce(header.info.backend)
        if header.info.has_bytecode:
            raise ForbiddenError(
                "the payload holds code by value, which allow= refuses. Move its functions and "
                "classes into a module that both sides import, and list them."
            )
    _payload.check_bytecode(header)
    reader = _reader_for(header.info.backend, pinned)
    has_private_names = header.info.python[:2] == (3, 13) != sys.version_info[:2]
    if has_private_names and isinstance(reader, PicklerBackend) and in_force.get() is None:
        base: Any = reader.unpickler_class
        return reader._copy_with(unpickler_class=_finding_public_names(base))
    return reader


@functools.lru_cache(maxsize=64)
def _finding_public_names(base: type[Any]) -> type[Any]:
    def find_class(self: Any, module: str, name: str) -> Any:
        return base.find_class(self, public_module(module), name)

    return derive(base, find_class=find_class)


def _reader_for(name: str, pinned: Backend | None) -> Backend:
    if pinned is not None:
        if reader := _link_named(name, pinned):
            return reader
        raise ForbiddenError(
            f"the payload was written by backend {name!r}, and only {pinned.name!r} is allowed"
        )
    try:
        return configure(name, {})
    except UnknownBackendError as error:
        # A Backend instance can be put in force without ever being registered.
        if reader := _link_named(name, current_backend()):
            return reader
        raise UnknownReaderError(
            f"the payload was written by backend {name!r}, which is not installed here. "
            "Install the plugin that provides it, or pass that to anypickle.register()."
        ) from error
    except BackendError as error:
        raise UnavailableReaderError(
            f"the payload was written by backend {name!r}, which cannot run here: {error}"
        ) from error


def _link_named(name: str, backend: Backend) -> Backend | None:
    return next((link for link in links_of(backend) if link.name == name), None)


@contextlib.contextmanager
def as_load_error(subject: str) -> Iterator[None]:
    try:
        yield
    except LoadError:
        raise
    except Exception as error:
        raise LoadError(f"cannot load {subject}: {summarize(error)}") from error
