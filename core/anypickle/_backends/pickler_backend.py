"""The base for backends that have a `Pickler`."""

import copyreg
import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from types import CodeType, FunctionType, MappingProxyType, MethodType, SimpleNamespace
from typing import Any, Self, cast, final

from .._base.by_value import is_marked
from .._base.forks import cached_property
from .._base.naming import is_found_by_name, is_interactive_definition
from .._base.state import is_customized
from .backend import Backend, BufferCallback, Chunk, Chunks, Encoded
from .payload import DEFAULT_PROTOCOL, framer, views_of
from .pickler_classes import derive, hooked, watched, with_reducers, with_state_hooks


class PicklerBackend(Backend):
    """A backend made of a `Pickler` class, and optionally an `Unpickler` class.

    Set the attributes in the class body, or in `__init__` to import a library late.
    """

    capabilities: AbstractSet[str] = frozenset({"objects", "buffers"})
    writes_pickle = True

    pickler_class: type[Any] = pickle.Pickler
    unpickler_class: type[Any] = pickle.Unpickler
    #: Extra keyword arguments for the two classes.
    pickler_options: Mapping[str, Any] = MappingProxyType({})
    unpickler_options: Mapping[str, Any] = MappingProxyType({})

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if vars(cls).keys() & {"dumps", "loads"}:
            raise TypeError(
                f"{cls.__name__} overrides dumps or loads, which the core does not call on a "
                "PicklerBackend. Set pickler_class, or derive from Backend."
            )

    def must_carry(self, obj: Any) -> bool:
        """Whether to take `obj` from someone else's pickler, though pickle would accept it."""
        if "functions" not in self.capabilities:
            return False
        if type(obj) is MethodType:
            return not is_found_by_name(obj)
        is_definition = issubclass(type(obj), type | FunctionType)
        return is_interactive_definition(obj) or (is_definition and is_marked(obj))

    def leaves_to_pickle(self, cls: type) -> bool:
        """Whether each instance whose attributes are scalars is written as pickle writes it."""
        return False

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]] | None:
        """For `allow=`: by module and name, a safe form of each helper that plain data needs.

        The core then reads the body with an unpickler of its own. None says that it cannot.
        """
        return {} if self._reads_as_pickle_does() else None

    def _reads_as_pickle_does(self) -> bool:
        is_pickles = self.unpickler_class is pickle.Unpickler and not self.unpickler_options
        return self._is_read_by_class and is_pickles

    @property
    def _is_read_by_class(self) -> bool:
        """Whether `unpickler_class` does all the reading, so that the core can add to it."""
        return type(self).decode is PicklerBackend.decode

    def memo_stand_ins(self, pickler: Any, chunks: Sequence[Chunk]) -> list[tuple[Any, Any]]:
        """For `anypickle.Pickler`: strings that were just written, but must not be copied.

        Each comes with an object that loads as it. No pickler asks about a string, so the core
        writes the pickle again, with these in the memo.
        """
        return []

    def encode(self, obj: Any, protocol: int, buffer_callback: BufferCallback | None) -> Encoded:
        chunks: Chunks = []
        pickler = self._new_pickler(chunks, protocol, buffer_callback)
        pickler.dump(obj)
        return chunks, getattr(pickler, "wrote_bytecode", False)

    def decode(self, body: memoryview, **pickle_options: Any) -> Any:
        try:
            if self.unpickler_class is pickle.Unpickler and not self.unpickler_options:
                return pickle.loads(body, **pickle_options)  # spares a copy of the body
            options = {**pickle_options, **self.unpickler_options}
            return self.unpickler_class(io.BytesIO(body), **options).load()
        except Exception as error:
            self.reword_load_error(error)
            raise

    def reword_load_error(self, error: Exception) -> None:
        """Raise a `LoadError` from it, if the backend can say better what went wrong."""

    @final
    def dumps(self, obj: Any) -> bytes:
        return b"".join(views_of(self._write(obj, DEFAULT_PROTOCOL, None)[0]))

    @final
    def loads(self, data: bytes) -> Any:
        return self.decode(memoryview(data))

    @cached_property
    def _intercepts_serializables(self) -> bool:
        return self.pickler_class is not pickle.Pickler

    @cached_property
    def _is_read_by_pickle(self) -> bool:
        return self._reads_as_pickle_does()

    @cached_property
    def _framed(self) -> Callable[[Sequence[Chunk], bool], bytes]:
        return framer(self)

    def _copy_with(self, **attributes: Any) -> Self:
        """Not `copy.copy`, which would run `__init__` again."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), _copies={}, **attributes)
        return copy

    def _with_pickler(self, pickler_class: type[Any]) -> Self:
        """A copy, so that a `dumps` inside some `__getstate__` is not affected."""
        copies: dict[type, Self] = vars(self).setdefault("_copies", {})
        if pickler_class not in copies:
            copies[pickler_class] = self._copy_with(pickler_class=pickler_class)
        return copies[pickler_class]

    def _customized(self) -> Self:
        """The backend that writes for this one under the hooks and reducers in force."""
        if not is_customized():
            return self
        base: Any = self.pickler_class
        return self._with_pickler(with_state_hooks(cast(Any, with_reducers(base))))

    def _write(self, obj: Any, protocol: int, buffer_callback: BufferCallback | None) -> Encoded:
        if is_customized() and not self._uses_its_pickler_class:
            return super()._write(obj, protocol, buffer_callback)
        return self._customized().encode(obj, protocol, buffer_callback)

    @cached_property
    def _uses_its_pickler_class(self) -> bool:
        """An `encode` that makes a pickler of another class would pass the core's over."""
        if type(self).encode is PicklerBackend.encode:
            return True
        asked: list[Any] = []
        noting = hooked(self.pickler_class, persistent_id=asked.append)
        self._copy_with(pickler_class=noting).encode(None, DEFAULT_PROTOCOL, None)
        return bool(asked)

    def _watched_class(self, protocol: int) -> type[Any]:
        base: Any = self.pickler_class
        watches_itself = hasattr(base, "wrote_bytecode")
        cannot_write_code = base is pickle.Pickler and CodeType not in copyreg.dispatch_table
        return base if watches_itself or cannot_write_code else watched(base, protocol)

    def _new_pickler(
        self, chunks: Chunks, protocol: int, buffer_callback: BufferCallback | None, **options: Any
    ) -> Any:
        if buffer_callback is not None and "buffers" in self.capabilities:
            options["buffer_callback"] = buffer_callback
        cls = self._watched_class(protocol)
        return cls(_collector(chunks), protocol, **{**self.pickler_options, **options})

    def _pickler_maker(self, protocol: int, **hooks: Any) -> Callable[[Chunks], Any]:
        """Makes picklers that append to a list. The hooks are those of `hooked`."""
        cls = hooked(self._customized()._watched_class(protocol), **hooks)
        return lambda chunks: cls(_collector(chunks), protocol, **self.pickler_options)

    def _unpickler(self, file: Any, persistent_load: Callable[[Any], Any]) -> Any:
        cls = derive(self.unpickler_class, persistent_load=staticmethod(persistent_load))
        return cls(file, **self.unpickler_options)


def _collector(chunks: Chunks) -> Any:
    """A file that appends what is written to `chunks`."""

    def write(chunk: Any) -> None:
        # The pure-Python pickler writes views of a BytesIO, and Python 3.12 crashes when it
        # collects such a view in a cycle. They are frames of 64 kB, so a copy is cheap.
        chunks.append(bytes(chunk) if type(chunk) is memoryview else chunk)

    return SimpleNamespace(write=write)
