"""`dumps`, `dump`, `loads` and `load`: they choose the backend, and leave the rest to `_io`."""

import pickle
from collections.abc import Iterable
from typing import Any

from .._allowlist.allow_list import Allow, allow_list_in_force, restricted
from .._backends import in_force
from .._backends.backend import Backend, BufferCallback, Bytes, notes_on
from .._backends.driver import PicklerBase, announces_itself
from .._backends.in_force import AttemptScope, blocks
from .._backends.payload import DEFAULT_PROTOCOL, familiar_body, framer
from .._backends.pickler_backend import reads_as_pickle
from .._backends.registry import plain_instances
from .._diagnosis.context import DumpContext
from .._hooks.reducers import ever_customized
from .._hooks.state import is_customized
from .._io.reading import load_bytes, load_stream, pickle_options, raise_load_error
from .._io.streams import Readable, Writable, check_writable, write_all
from .._io.writing import raise_dump_error, write_payload
from .._private_apis.interpreter import may_have_backend_variable
from .._renames import Rename, renames_in_force, renaming
from .._scope import call_with
from .selection import Choice, chosen_or_current, current_backend, get_backend, readers_for


def dumps(
    obj: Any,
    protocol: int | None = None,
    *,
    backend: Choice | None = None,
    buffer_callback: BufferCallback | None = None,
    fix_imports: bool = True,
) -> bytes:
    """Serialize `obj` with the given backend, or else the one in force."""
    if protocol is None and buffer_callback is None:
        return small_dumps(obj, backend)
    chosen = chosen_or_current(backend)
    return b"".join(write_payload(obj, chosen, protocol, buffer_callback, fix_imports))


def small_dumps(obj: Any, choice: Choice | None) -> bytes:
    """Return `dumps(obj, backend=choice)`, for a small object in a third of the usual time."""
    outer = blocks.get()
    if choice is not None:
        chosen = choice if isinstance(choice, Backend) else get_backend(choice)
    elif outer or in_force.default or may_have_backend_variable():
        chosen = outer[-1].value if outer else current_backend()
    else:
        chosen = plain_instances.get("auto") or current_backend()
    notes = notes_on(chosen)
    is_nested = outer and AttemptScope in map(type, outer)
    if not notes.framer or is_nested or (ever_customized and is_customized()):
        chosen = get_backend(chosen)
        if not notes.framer and isinstance(chosen, PicklerBase):
            notes.framer, notes.announces_itself = framer(chosen), announces_itself(chosen)
        return b"".join(write_payload(obj, chosen))
    try:
        if choice is None and notes.announces_itself:  # so it needs no scope of its own
            encoded = chosen.encode(obj, DEFAULT_PROTOCOL, None)
        else:
            inner = *outer, AttemptScope(chosen)
            encoded = call_with(blocks, inner, chosen.encode, obj, DEFAULT_PROTOCOL, None)
    except Exception as error:
        raise_dump_error(obj, chosen, [(chosen, error)], DumpContext())
    return notes.framer(*encoded)  # type: ignore[no-any-return]


def dump(
    obj: Any,
    file: Writable,
    protocol: int | None = None,
    *,
    backend: Choice | None = None,
    buffer_callback: BufferCallback | None = None,
    fix_imports: bool = True,
) -> None:
    """Write `obj` to a binary stream. If it cannot be serialized, nothing is written."""
    check_writable(file)
    # In pieces, since seeking back to fill in a header goes wrong on gzip and append-mode files.
    chosen = chosen_or_current(backend)
    for piece in write_payload(obj, chosen, protocol, buffer_callback, fix_imports):
        write_all(file, piece)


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
    rename: Rename | None = None,
) -> Any:
    """The object in a payload, or in what pickle, cloudpickle or dill wrote.

    The header chooses the reader. `backend=` pins the reader, and forbids all other data. So does
    a backend in force that does not write pickles.
    Loading runs code that the data names. `allow=` lists the only globals that it may reach.
    `rename=` maps the old names of classes, functions or modules to new names or objects.
    """
    if (
        backend is buffers is allow is rename is None
        and type(data) is bytes
        and (found := familiar_body(data))
        and (reader := plain_instances.get(found[0]))
        and not (blocks.get() or in_force.default or may_have_backend_variable())
        and reads_as_pickle(reader)
        and not (allow_list_in_force.get() or renames_in_force.get())
        and (encoding, errors, fix_imports) == ("ASCII", "strict", True)
    ):
        try:
            return pickle.loads(found[1])
        except Exception as error:
            raise_load_error(reader, found[1], error)
    readers = readers_for(backend)
    options = pickle_options(buffers, encoding, errors, fix_imports)
    if allow is rename is None:
        return load_bytes(data, readers, options)
    return restricted(allow, renaming, rename, load_bytes, data, readers, options)


def load(
    file: Readable,
    *,
    backend: Choice | None = None,
    buffers: Iterable[Any] | None = None,
    allow: Allow | None = None,
    encoding: str = "ASCII",
    errors: str = "strict",
    fix_imports: bool = True,
    rename: Rename | None = None,
) -> Any:
    """Read one object from a binary stream, and not a byte more. See `loads`.

    Raises `EOFError` only if the stream ends between two objects.
    """
    readers = readers_for(backend)
    options = pickle_options(buffers, encoding, errors, fix_imports)
    return restricted(allow, renaming, rename, load_stream, file, readers, options)
