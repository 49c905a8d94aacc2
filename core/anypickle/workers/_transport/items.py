"""The items of queues and pipes, which any process of a program may write and any may read.

Each is written when it is put, into what plain pickle cannot fail to move.
"""

import pickle
import time
from collections.abc import Container
from multiprocessing.reduction import ForkingPickler
from types import FunctionType
from typing import Any

from ... import Backend, DumpError, LoadError, PicklerBackend, current_backend
from ..._backends.in_force import BackendScope
from ..._base.errors import as_load_error, summarize
from ..._base.state import is_customized
from ..._io.extra_reducers import Reducer
from ..._io.reading import load_bytes
from ...toolkit import is_from_main, is_importable
from .._main_sync.classes import class_numbered, give_number, is_inheritable, number_of
from .basics import are_records, is_basic, leaves_basics, write_records, writers_of
from .message import Message, MessageWriter
from .settings import pack_backend, unpack_settings

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
# Asking the backend about a class takes longer than the copy. The feeder thread lags by more.
_SECONDS_TRUSTED = 0.001


class ItemPacker:
    """The writer for one queue or end of a pipe."""

    def __init__(self, inherited: Container[int] | None = None) -> None:
        """`inherited` has the numbers of the classes that every reader has, if all are forks."""
        self._inherited, self.is_for_forks = inherited, inherited is not None
        self._definitions: dict[tuple[int, bytes], bytes | None] = {}
        #: The class and backend of the last record, as most queues have items of one kind.
        self._last: tuple[Any, Any] = None, None
        self._trusted_until = 0.0

    def copy_or_pack(self, item: Any) -> Any:
        """A copy of a flat record is as safe as its payload, and takes a third of the time."""
        kind, backend = self._last
        is_like_the_last = type(item) is kind and backend is current_backend()
        if not is_like_the_last or is_customized():
            return self.pack(item)
        if (now := time.monotonic()) > self._trusted_until:
            if not backend.leaves_to_pickle(kind):
                return self.pack(item)
            self._trusted_until = now + _SECONDS_TRUSTED
        copy: Any = object.__new__(kind)
        (attributes := copy.__dict__).update(item.__dict__)
        return copy if _SCALARS.issuperset(map(type, attributes.values())) else self.pack(item)

    def pack(self, item: Any) -> Any:
        """A scalar, or else a tuple for `unpack_item`."""
        backend = current_backend()
        if leaves_basics(backend):
            if is_basic(item):  # a container may be changed before the feeder thread gets to it
                return (pickle.dumps(item),) if type(item) in (tuple, list, dict) else item
            writers = writers_of(backend, is_remote=False)
            if are_records(item, writers) and (payload := write_records(item, writers[0])):
                if _is_easily_copied(item) and isinstance(writers[0], PicklerBackend):
                    self._last, self._trusted_until = (type(item), writers[0]), 0.0
                return pack_backend(backend), payload
        message = _ItemWriter(self).pack(item, backend, "the item", "item")
        return pack_backend(backend), _sealed(message), True

    def reduce_class(self, cls: type, backend: Backend) -> Any:
        """A reader that has the class keeps its own. Any other gets the definition."""
        class_id = give_number(cls)
        if self._inherited is not None and class_id in self._inherited:
            return _find_class, (class_id, cls.__qualname__, None)
        key = class_id, pack_backend(backend)
        if key not in self._definitions or is_customized():
            self._definitions[key] = self._define(cls, backend)
        if self._definitions[key] is None and (
            self._inherited is None or not is_inheritable(class_id)
        ):
            del self._definitions[key]
            return NotImplemented  # the backend will say what is wrong, with its path
        return _find_class, (class_id, cls.__qualname__, self._definitions[key])

    def _define(self, cls: type, backend: Backend) -> bytes | None:
        writer = _DefinitionWriter(is_remote=False, engine_shares=False)
        try:
            message = writer.pack(cls, backend, "the class", "cls")
        except DumpError:
            return None
        return pickle.dumps((pack_backend(backend), message))


def _is_easily_copied(record: Any) -> bool:
    kind = type(record)
    return hasattr(record, "__dict__") and not any(
        hasattr(kind, n) for n in ("__slots__", "__del__")
    )


def _goes_by_number(cls: type, link: Backend) -> bool:
    if "functions" not in link.capabilities:
        return False
    if is_importable(cls):
        return is_from_main(cls) and link.sends_main_by_value()
    return number_of(cls) is not None


class _ItemWriter(MessageWriter):
    def __init__(self, packer: ItemPacker) -> None:
        super().__init__(is_remote=False, engine_shares=True)
        self._packer = packer

    def reducer_for(self, kind: type) -> Reducer | None:
        if kind is FunctionType:
            return self._reduce_function if self._packer.is_for_forks else None
        return self._reduce_class if issubclass(kind, type) else super().reducer_for(kind)

    def _reduce_function(self, function: Any) -> Any:
        """One that a fork has inherited goes on using that process's globals."""
        return (
            self._reduce_class(function)
            if is_inheritable(number_of(function) or 0)
            else NotImplemented
        )

    def _reduce_class(self, cls: type) -> Any:
        if not _goes_by_number(cls, self._link):
            return NotImplemented
        return self._packer.reduce_class(cls, self._link)


class _DefinitionWriter(MessageWriter):
    """A writer of a class, and of the numbers of all that go along with it."""

    def root_for(self, obj: Any) -> Any:
        self._classes: list[tuple[int, type]] = []
        return obj, self._classes  # which is filled by the time that the pickler gets to it

    def reducer_for(self, kind: type) -> Reducer | None:
        return self._note_class if issubclass(kind, type) else None

    def _note_class(self, cls: type) -> Any:
        if _goes_by_number(cls, self._link):
            self._classes.append((give_number(cls), cls))
        return NotImplemented


def _sealed(message: Message) -> bytes:
    """Pickled now, since a feeder thread would print an error and drop the item."""
    try:
        return bytes(ForkingPickler.dumps(message))
    except Exception as error:
        raise DumpError(f"cannot send a part of the item: {summarize(error)}") from error


def unpack_item(packed: Any) -> Any:
    if type(packed) is not tuple:
        return packed
    if len(packed) == 1:
        return pickle.loads(packed[0])
    backend = unpack_settings(packed[0]).backend
    if len(packed) == 2:
        return load_bytes(packed[1], backend, {})
    with as_load_error("the item"):
        message = pickle.loads(packed[1])
    with BackendScope(backend):
        return message.load(backend)


#: Nothing else may hold them until the next item comes.
_defined: list[type] = []


def _find_class(class_id: int, name: str, definition: bytes | None) -> Any:
    if (known := class_numbered(class_id)) is not None:
        return known
    if definition is None:
        raise LoadError(f"this process lacks {name}, which only a fork can have")
    packed_backend, message = pickle.loads(definition)
    cls, classes = message.load(unpack_settings(packed_backend).backend)
    for number, each in classes:
        give_number(each, number)
        _defined.append(each)
    return cls
