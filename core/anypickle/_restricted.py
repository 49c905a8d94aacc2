"""The unpickler that enforces `allow=`.

It is pickle's Python one. The compiled one sets state on any object, and takes extension codes
from a cache, without asking `find_class`.
"""

import _compat_pickle
import copyreg
import gc
import pickle
import struct
import weakref
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ._allow import Restriction, check_changeable, refusal
from ._backend import Backend
from ._errors import ForbiddenError
from ._guards import Guarded, Guards, core_guards
from ._pickler_backend import PicklerBackend

_BASE: Any = pickle._Unpickler
# Where on the stack the object is that each opcode changes. None is just below the mark.
_CHANGING = {
    pickle.BUILD: -2,
    pickle.APPEND: -2,
    pickle.SETITEM: -3,
    pickle.APPENDS: None,
    pickle.SETITEMS: None,
    pickle.ADDITEMS: None,
}


def _checking(opcode: bytes, position: int | None) -> Callable[[Any], None]:
    inherited = _BASE.dispatch[opcode[0]]

    def load(self: Any) -> None:
        target = self.metastack[-1][-1] if position is None else self.stack[position]
        if type(target) not in (list, dict, set) or id(target) in self.restriction.shared:
            check_changeable(target)
        if type(target) is Guarded:
            raise ForbiddenError("the data tries to change a function. allow= forbids that.")
        inherited(self)

    return load


def _load_bytearray(self: Any) -> None:
    # pickle's own allocates whatever length the data claims.
    (size,) = struct.unpack("<Q", self.read(8))
    self.append(bytearray(self.read(size)))


def _invalid(self: Any) -> None:
    raise pickle.UnpicklingError("invalid load key")


class RestrictedUnpickler(_BASE):  # type: ignore[misc]
    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **dict.fromkeys(range(256), _invalid),
        **_BASE.dispatch,
        **{opcode[0]: _checking(opcode, position) for opcode, position in _CHANGING.items()},
        pickle.BYTEARRAY8[0]: _load_bytearray,
    }

    def __init__(self, file: Any, restriction: Restriction, guards: Guards, **options: Any) -> None:
        super().__init__(file, **options)
        self.restriction, self._guards = restriction, {**core_guards(restriction), **guards}

    def find_class(self, module: str, name: str) -> Any:
        if self.proto < 3 and self.fix_imports:
            renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
            module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
        guard = self._guards.get((module, name))
        if guard is None or self.restriction.lists(module, name):
            return self.restriction.find(module, name)
        stand_in = Guarded(guard)
        self.restriction.stand_ins.append((weakref.ref(stand_in), module, name))
        return stand_in

    def get_extension(self, code: int) -> None:
        name = vars(copyreg)["_inverted_registry"].get(code)
        if name is None:
            raise pickle.UnpicklingError(f"unregistered extension code {code}")
        self.append(self.find_class(*name))


def load_restricted(
    file: Any, restriction: Restriction, guards: Guards, options: Mapping[str, Any]
) -> Any:
    first = len(restriction.stand_ins)
    obj = RestrictedUnpickler(file, restriction, guards, **options).load()
    stand_ins = restriction.stand_ins[first:]
    if any(alive() for alive, *_ in stand_ins):
        gc.collect()
    for alive, module, name in stand_ins:
        if alive():  # it is part of the object, and is not what the data meant
            raise refusal(module, name)
    return obj


def guards_of(reader: Backend) -> Guards:
    guards = reader.safe_globals() if isinstance(reader, PicklerBackend) else None
    if guards is None:
        raise cannot_enforce(reader.name)
    return guards


def cannot_enforce(name: str) -> ForbiddenError:
    return ForbiddenError(
        f"the payload was written by backend {name!r}, which cannot enforce allow=. "
        "Write it with a backend such as 'auto' or 'pickle'."
    )
