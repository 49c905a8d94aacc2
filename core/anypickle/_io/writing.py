"""From an object to a payload: trying each link of a chain, and the error if all fail."""

import operator
import pickle
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .._backends.backend import Backend, BufferCallback, Bytes, Encoded, links_of
from .._backends.in_force import attempt
from .._backends.payload import DEFAULT_PROTOCOL, frame
from .._backends.pickler_backend import PicklerBackend
from .._base.errors import DumpError, summarize
from .._base.forks import delaying_forks
from .._diagnosis.context import DumpContext

Result = TypeVar("Result")
Failures = list[tuple[Backend, Exception]]


def write_payload(
    obj: Any,
    chosen: Backend,
    protocol: int | None = None,
    buffer_callback: BufferCallback | None = None,
    fix_imports: bool = True,
) -> list[Bytes]:
    """The payload in pieces."""
    protocol = DEFAULT_PROTOCOL if protocol is None else checked_protocol(protocol, buffer_callback)

    def write(link: Backend) -> list[Bytes]:
        if protocol < 3 and not fix_imports and isinstance(link, PicklerBackend):
            link = link._copy_with(pickler_options={**link.pickler_options, "fix_imports": False})
        if buffer_callback is None or link is chosen:
            return frame(link, protocol, *link._write(obj, protocol, buffer_callback))
        return frame(link, protocol, *_withholding_buffers(link, obj, protocol, buffer_callback))

    return first_success(obj, chosen, write, DumpContext(protocol))


def first_success(
    obj: Any, chosen: Backend, write: Callable[[Backend], Result], context: DumpContext
) -> Result:
    """Call `write` with each link of `chosen` in force, until one can serialize `obj`."""
    failures: Failures = []
    try:
        for link in links_of(chosen):
            try:
                return attempt(link, write, link)
            except Exception as error:
                if context.is_callers(error):
                    raise
                failures.append((link, error))
        raise_dump_error(obj, chosen, failures, context)
    finally:
        failures.clear()  # their tracebacks lead back here, and would keep `obj` alive


def checked_protocol(protocol: int, buffer_callback: BufferCallback | None) -> int:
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
) -> Encoded:
    """Shows the caller no buffer until the attempt has succeeded."""
    buffers: list[pickle.PickleBuffer] = []
    encoded = link._write(obj, protocol, buffers.append)
    in_band = [buffer_callback(buffer) for buffer in buffers]
    if not any(in_band):
        return encoded
    answers = iter(in_band)
    return link._write(obj, protocol, lambda _: next(answers))


def raise_dump_error(
    obj: Any, chosen: Backend, failures: Failures, context: DumpContext
) -> NoReturn:
    lines = [f"cannot serialize {context.what or type(obj).__name__} with backend {chosen.name!r}"]
    for link, error in failures:
        try:
            with delaying_forks():
                from .._diagnosis.problems import first_problems

            found = first_problems(obj, link, error, context)
        except Exception as second:  # such as no stack left. The first error matters more.
            found = [summarize(error), f"(Looking for its path failed: {summarize(second)})"]
        lines += (
            [f"{link.name}:", *(f"  {line}" for line in found)] if link is not chosen else found
        )
    raise DumpError("\n".join(lines).replace("\n", "\n  ")) from _original(failures[-1][1])


def _original(error: BaseException) -> BaseException:
    while isinstance(error, DumpError) and error.__cause__ is not None:
        error = error.__cause__
    return error
