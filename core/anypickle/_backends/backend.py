"""What a backend is."""

import functools
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from pickle import PickleBuffer
from types import MappingProxyType
from typing import Any, Self, TypeAlias

from .._errors import BackendError

Bytes: TypeAlias = bytes | bytearray | memoryview
Chunk: TypeAlias = Bytes | PickleBuffer
Chunks: TypeAlias = list[Chunk]
#: What `encode` returns. A sequence, so that a plugin's `list[bytes]` is one to a type checker.
Encoded: TypeAlias = tuple[Sequence[Chunk], bool]
BufferCallback: TypeAlias = Callable[[PickleBuffer], object]

CAPABILITIES = frozenset({"objects", "functions", "classes", "buffers"})


class Backend:
    """A serializer. Subclasses set `name` and define `dumps` and `loads`.

    The keyword arguments of a subclass's `__init__` are its options. One instance serves many
    threads at once.
    """

    name: str
    #: Any of "objects", "functions", "classes" and "buffers".
    capabilities: AbstractSet[str] = frozenset()
    #: Top-level modules that must be installed. They are looked for, not imported.
    requires: Sequence[str] = ()
    #: By module, its oldest release that works.
    oldest_versions: Mapping[str, str] = MappingProxyType({})
    #: What to tell a user who lacks them, if `pip install <modules>` is not it.
    install_command: str | None = None
    #: Whether the output is a pickle, so that `pickle.loads` may read the whole payload.
    writes_pickle = False
    #: Whether scalars, built-in containers, arrays and importable functions are written just as
    #: pickle writes them, so that workers may leave these to their engine. It is not inherited.
    leaves_basics_to_pickle = False
    #: How the user's own modules travel: "value", "name", or None for by name while workers are
    #: given the caller's version of them.
    project: str | None = None

    def __new__(cls, *args: Any, **options: Any) -> Self:
        # Here, so that subclasses need not call super().__init__().
        self = super().__new__(cls)
        notes_on(self).arguments = args, options
        return self

    def __init__(self) -> None:
        pass

    def dumps(self, obj: Any) -> bytes:
        """The body of a payload. The core adds the header."""
        raise NotImplementedError

    def loads(self, data: bytes) -> Any:
        """The object in a body that `dumps` wrote. The core has verified it."""
        raise NotImplementedError

    def encode(self, obj: Any, protocol: int, buffer_callback: BufferCallback | None) -> Encoded:
        """The body in pieces, which are not copied, and whether it holds bytecode.

        The default calls `dumps`. It assumes bytecode if the backend can write functions,
        because loading another Python's bytecode crashes the interpreter.
        """
        body = self.dumps(obj)
        if not isinstance(body, Bytes):
            raise TypeError(
                f"{type(self).__name__}.dumps must return bytes, not {type(body).__name__}"
            )
        return [body], "functions" in self.capabilities

    def decode(self, body: memoryview, **pickle_options: Any) -> Any:
        """The object in a body, given `buffers`, `encoding`, `errors` and `fix_imports`."""
        return self.loads(bytes(body))

    def sends_main_by_value(self) -> bool:
        """Whether the definitions in `__main__` travel by value, though they have names."""
        return "functions" in self.capabilities

    def for_remote_workers(self) -> "Backend":
        """The backend that writes in this one's place if the receiver cannot import `__main__`."""
        return self

    def with_project_by_value(self) -> "Backend | None":
        """Return a backend like this one that sends the user's own modules by value, if any can."""
        return None

    def for_storage(self) -> "Backend":
        """The backend that writes checkpoints in this one's place, as they outlive a Python."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        args, options = notes_on(self).arguments
        return functools.partial(type(self), *args, **options), ()

    def __repr__(self) -> str:
        options = "".join(f" {key}={value!r}" for key, value in notes_on(self).arguments[1].items())
        return f"<backend {getattr(self, 'name', None)!r}{options}>"


class Linked(Backend):
    """A backend that stands for others, which the core tries in turn."""

    links: tuple[Backend, ...]


def links_of(backend: Backend) -> tuple[Backend, ...]:
    return backend.links if isinstance(backend, Linked) else (backend,)


class Notes:
    """What the core knows of one backend. It is kept apart, as the instance is the plugin's own."""

    #: Those of its constructor.
    arguments: tuple[tuple[Any, ...], dict[str, Any]] = (), {}
    #: For a small dump: the function that makes a payload of its body, if the core adds nothing.
    framer: Any = None
    announces_itself = False
    #: For workers: the backend as a payload.
    packed: bytes | None = None


# By id, since a backend need not be hashable.
_notes: dict[int, Notes] = {}


def notes_on(backend: Backend) -> Notes:
    if (notes := _notes.get(id(backend))) is None:
        notes = _notes[id(backend)] = Notes()
        weakref.finalize(backend, _notes.pop, id(backend), None).atexit = False
    return notes


def check_backend_name(backend: Backend | type[Backend]) -> None:
    """A name must fit in a header, in ANYPICKLE_BACKEND and in a test's id."""
    name = getattr(backend, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"[a-z0-9_.-]{1,64}", name)):
        cls = backend if isinstance(backend, type) else type(backend)
        raise BackendError(
            f"{cls.__name__}.name must be 1 to 64 characters out of a-z, 0-9, '_', '.' and '-', "
            f"not {name!r}"
        )
