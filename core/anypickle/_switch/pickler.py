"""`Pickler` and `Unpickler`, for libraries that take a pickle module.

They are not subclasses of pickle's, because which class does the work is up to the backend.
"""

import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._backends.backend import BufferCallback, links_of
from .._io.overrides import Overrides
from .._io.pickle_reader import PickleReader
from .._io.pickle_writer import PickleWriter, check_has_picklers
from .._io.reading import pickle_options
from .._io.streams import Readable, Writable, write_all
from .._io.writing import checked_protocol
from .._private_apis.pools import is_lokys, without_lokys_stopgaps
from .._publishing import publish
from .selection import Chain, Choice, chosen_or_current, readers_for


class Pickler:
    """As `pickle.Pickler`, with the given backend or else the one in force when it is made.

    It writes bare pickles, without header or checksum. A dump that fails writes nothing.
    """

    dispatch_table: Mapping[type, Callable[[Any], Any]]
    fast = False

    def __init__(
        self,
        file: Writable,
        protocol: int | None = None,
        fix_imports: bool = True,
        buffer_callback: BufferCallback | None = None,
        *,
        backend: Choice | None = None,
    ) -> None:
        if not hasattr(file, "write"):
            raise TypeError("file must have a 'write' attribute")
        protocol = pickle.DEFAULT_PROTOCOL if protocol is None else protocol
        protocol = checked_protocol(protocol, buffer_callback)
        chosen = chosen_or_current(backend)
        check_has_picklers(chosen)
        if is_lokys(type(self)):  # its workers do not import the script
            links = [link.for_remote_workers() for link in links_of(chosen)]
            chosen = Chain(links) if links[1:] else links[0]
        self.bin = protocol >= 1
        self.__file = file
        self.__writer = PickleWriter(chosen, protocol, fix_imports, buffer_callback)

    def dump(self, obj: Any, /) -> None:
        """Write `obj`. What an earlier dump wrote is only referred to."""
        try:
            writer = self.__writer
        except AttributeError:
            name = type(self).__name__
            raise pickle.PicklingError(f"Pickler.__init__() was not called by {name}") from None
        table = getattr(self, "dispatch_table", None)
        overrides = Overrides(
            _overridden(self, Pickler.persistent_id),
            _overridden(self, Pickler.reducer_override),
            without_lokys_stopgaps(table) if table and is_lokys(type(self)) else table,
        )
        for piece in writer.write(obj, overrides, self.fast):
            write_all(self.__file, piece)

    def persistent_id(self, obj: Any, /) -> Any:
        """Override it to write an id in place of `obj`. None means that it is written as usual."""
        return None

    def reducer_override(self, obj: Any, /) -> Any:
        """Override it to reduce `obj` yourself. NotImplemented leaves it to the backend."""
        return NotImplemented

    def clear_memo(self) -> None:
        self.__writer.memo = {}

    @property
    def memo(self) -> Any:
        return self.__writer.memo

    @memo.setter
    def memo(self, memo: Any) -> None:
        self.__writer.memo = memo


class Unpickler:
    """As `pickle.Unpickler`. It reads bare pickles, and payloads, which it checks.

    The backend reads the bare pickles. If it is given, a payload must be of that backend.
    """

    def __init__(
        self,
        file: Readable,
        *,
        fix_imports: bool = True,
        encoding: str = "ASCII",
        errors: str = "strict",
        buffers: Iterable[Any] | None = None,
        backend: Choice | None = None,
    ) -> None:
        if not (hasattr(file, "read") and hasattr(file, "readline")):
            raise TypeError("file must have 'read' and 'readline' attributes")
        chosen, self.__readers = chosen_or_current(backend), readers_for(backend)
        buffers = None if buffers is None else iter(buffers)
        options = pickle_options(buffers, encoding, errors, fix_imports)
        self.__reader = PickleReader(file, chosen, options)

    def load(self) -> Any:
        """Read the next object. Raises `EOFError` if the stream ends before it."""
        try:
            reader = self.__reader
        except AttributeError:
            name = type(self).__name__
            raise pickle.UnpicklingError(f"Unpickler.__init__() was not called by {name}") from None
        find_class = _overridden(self, Unpickler.find_class)
        # It may have been made outside the block that is in force now.
        then, now = self.__readers, readers_for(None)
        readers = now if now.is_exclusive and not then.is_exclusive else then
        return reader.load(readers, find_class, _overridden(self, Unpickler.persistent_load))

    def find_class(self, module: str, name: str, /) -> Any:
        """Override it to rename or refuse globals."""
        return self.__reader.find_class(module, name)

    def persistent_load(self, pid: Any, /) -> Any:
        """Override it to give the object for what `persistent_id` returned."""
        raise pickle.UnpicklingError("the data has a persistent id, so persistent_load is needed")

    @property
    def memo(self) -> Any:
        return self.__reader.unpickler.memo

    @memo.setter
    def memo(self, memo: Any) -> None:
        self.__reader.unpickler.memo = memo


def _overridden(obj: Any, default: Callable[..., Any]) -> Any:
    """What the class or the instance has in place of this method, or else None."""
    method = getattr(obj, default.__name__)
    if not callable(method):
        raise TypeError(f"{default.__name__} must be callable, not {method!r}")
    return None if getattr(method, "__func__", None) is default else method


publish("anypickle", [Pickler, Unpickler])
