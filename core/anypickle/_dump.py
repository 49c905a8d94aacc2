"""`dumps` and `dump`."""

import operator
import pickle
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from ._backend import Backend, BufferCallback, Bytes, Chunks, links_of
from ._errors import DumpError, summarize
from ._payload import DEFAULT_PROTOCOL, frame
from ._selection import Attempt, Choice, current_backend, get_backend
from ._streams import Writable, write_all

Result = TypeVar("Result")
Failures = list[tuple[Backend, Exception]]
#: How paths begin. Several names are for the items of a list.
Roots = str | tuple[str, ...]


class Subject(NamedTuple):
    """What the search for a failed dump's culprits must know about it."""

    protocol: int = DEFAULT_PROTOCOL
    #: For the message's first line. By default, the object's type.
    what: str | None = None
    roots: Roots = "obj"
    #: The ids of the objects that someone else's pickler has written.
    borrowed: Collection[int] = ()
    #: Gives the backend that really writes for a link.
    writer_for: Callable[[Backend], Backend] = lambda link: link


_USUAL = Subject()


def dumps(
    obj: Any,
    protocol: int | None = None,
    *,
    backend: Choice | None = None,
    buffer_callback: BufferCallback | None = None,
) -> bytes:
    """Serialize `obj` with the given backend, or else the one in force."""
    if backend is None and protocol is None and buffer_callback is None:
        chosen = current_backend()
        # It is in force already, and opening a scope would double the time of a small dump.
        if chosen._intercepts_serializables:
            try:
                chunks, has_bytecode = chosen.encode(obj, DEFAULT_PROTOCOL, None)
            except Exception as error:
                raise _dump_error(obj, chosen, [(chosen, error)], _USUAL) from _original(error)
            return b"".join(frame(chosen, DEFAULT_PROTOCOL, chunks, has_bytecode))
    return b"".join(_pieces(obj, protocol, backend, buffer_callback))


def dump(
    obj: Any,
    file: Writable,
    protocol: int | None = None,
    *,
    backend: Choice | None = None,
    buffer_callback: BufferCallback | None = None,
) -> None:
    """Write `obj` to a binary stream. If it cannot be serialized, nothing is written."""
    if not hasattr(file, "write"):
        raise TypeError(f"anypickle.dump needs an open binary stream, not {type(file).__name__}")
    # In pieces, since seeking back to fill in a header goes wrong on gzip and append-mode files.
    for piece in _pieces(obj, protocol, backend, buffer_callback):
        write_all(file, piece)


def _pieces(
    obj: Any, protocol: int | None, choice: Choice | None, buffer_callback: BufferCallback | None
) -> list[Bytes]:
    chosen = current_backend() if choice is None else get_backend(choice)
    protocol = DEFAULT_PROTOCOL if protocol is None else _checked(protocol, buffer_callback)

    def write(link: Backend) -> list[Bytes]:
        if buffer_callback is None or link is chosen:
            return frame(link, protocol, *link.encode(obj, protocol, buffer_callback))
        return frame(link, protocol, *_withholding_buffers(link, obj, protocol, buffer_callback))

    return first_success(obj, chosen, write, Subject(protocol))


def first_success(
    obj: Any, chosen: Backend, write: Callable[[Backend], Result], subject: Subject
) -> Result:
    """Call `write` with each link of `chosen` in force, until one can serialize `obj`."""
    failures: Failures = []
    try:
        for link in links_of(chosen):
            try:
                with Attempt(link):
                    return write(link)
            except Exception as error:
                failures.append((link, error))
        raise _dump_error(obj, chosen, failures, subject) from _original(failures[-1][1])
    finally:
        failures.clear()  # their tracebacks lead back here, and would keep `obj` alive


def _checked(protocol: int, buffer_callback: BufferCallback | None) -> int:
    protocol = operator.index(protocol)
    if protocol < 0:
        return pickle.HIGHEST_PROTOCOL
    if protocol > pickle.HIGHEST_PROTOCOL:
        raise ValueError(f"pickle protocol must be <= {pickle.HIGHEST_PROTOCOL}")
    if buffer_callback is not None and protocol < 5:
        raise ValueError("buffer_callback needs protocol >= 5")
    return protocol


def _withholding_buffers(
    link: Backend, obj: Any, protocol: int, buffer_callback: BufferCallback
) -> tuple[Chunks, bool]:
    """Shows the caller no buffer until the attempt has succeeded."""
    buffers: list[pickle.PickleBuffer] = []
    encoded = link.encode(obj, protocol, buffers.append)
    in_band = [buffer_callback(buffer) for buffer in buffers]
    if not any(in_band):
        return encoded
    answers = iter(in_band)
    return link.encode(obj, protocol, lambda _: next(answers))


def _dump_error(obj: Any, chosen: Backend, failures: Failures, subject: Subject) -> DumpError:
    lines = [f"cannot serialize {subject.what or type(obj).__name__} with backend {chosen.name!r}"]
    for link, error in failures:
        try:
            from ._problems import first_problems

            found = first_problems(obj, link, error, subject)
        except Exception as second:  # such as no stack left. The first error matters more.
            found = [summarize(error), f"(Looking for its path failed: {summarize(second)})"]
        lines += (
            [f"{link.name}:", *(f"  {line}" for line in found)] if link is not chosen else found
        )
    return DumpError("\n".join(lines).replace("\n", "\n  "))


def _original(error: BaseException) -> BaseException:
    while isinstance(error, DumpError) and error.__cause__ is not None:
        error = error.__cause__
    return error
