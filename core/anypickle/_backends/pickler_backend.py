"""The base for backends that have a `Pickler`."""

import pickle
from collections.abc import Callable, Mapping
from collections.abc import Set as AbstractSet
from types import FunctionType, MethodType
from typing import Any, final

from .._by_value import is_marked
from ..introspection import class_attribute, is_found_by_name
from ..introspection._naming import is_interactive_definition
from .backend import Backend
from .driver import Driver, LendingAttribute, PicklerBase, decode_with
from .payload import DEFAULT_PROTOCOL, views_of


class PicklerBackend(PicklerBase):
    """A backend made of a `Pickler` class, and optionally an `Unpickler` class.

    Set the attributes in the class body, or in `__init__` to import a library late.
    """

    capabilities: AbstractSet[str] = frozenset({"objects", "buffers"})
    writes_pickle = True

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if vars(cls).keys() & {"dumps", "loads"}:
            raise TypeError(
                f"{cls.__name__} overrides dumps or loads, which the core does not call on a "
                "PicklerBackend. Set pickler_class, or derive from Backend."
            )
        own = class_attribute(cls, "pickler_class")
        if cls.encode is not PicklerBackend.encode and isinstance(own, type):
            cls.pickler_class = LendingAttribute(own)  # type: ignore[assignment]

    def must_carry(self, obj: Any) -> bool:
        """Return whether to take `obj` from someone else's pickler, though pickle accepts it."""
        if "functions" not in self.capabilities:
            return False
        if type(obj) is MethodType:
            return not is_found_by_name(obj)
        is_definition = issubclass(type(obj), type | FunctionType)
        return is_interactive_definition(obj) or (is_definition and is_marked(obj))

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]] | None:
        """Return for `allow=`, by module and name, a safe form of each helper that data needs.

        The core then reads the body with an unpickler of its own. None says that it cannot.
        """
        return {} if reads_as_pickle(self) else None

    def decode(self, body: memoryview, **pickle_options: Any) -> Any:
        return decode_with(self, self.unpickler_class, body, pickle_options)

    def reword_load_error(self, error: Exception) -> None:
        """Raise a `LoadError` from `error`, if the backend can say better what went wrong."""

    @final
    def dumps(self, obj: Any) -> bytes:
        return b"".join(views_of(Driver(self).write(obj, DEFAULT_PROTOCOL, None)[0]))

    @final
    def loads(self, data: bytes) -> Any:
        return self.decode(memoryview(data))


def reads_with_its_class(backend: Backend) -> bool:
    """Return whether `unpickler_class` does all of a backend's reading, so the core can use it."""
    return type(backend).decode is PicklerBackend.decode


def reads_as_pickle(backend: Any) -> bool:
    """Return whether a backend's `decode` is just `pickle.loads`."""
    is_usual = backend.unpickler_class is pickle.Unpickler and not backend.unpickler_options
    return is_usual and reads_with_its_class(backend)
