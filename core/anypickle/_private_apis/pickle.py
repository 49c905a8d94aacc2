"""pickle's Python classes and tables, the frames of its picklers, and the wording of its errors."""

import _compat_pickle
import copyreg
import pickle
import struct
from collections.abc import Callable
from types import FrameType
from typing import Any, ClassVar

#: An UnpicklingError has no field that tells damage from other faults.
SAYS_DAMAGED = "(is|was|seems|be) (truncated|corrupt)|invalid load key"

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
# The opcodes that can run code, and how many items each consumes. None is all down to the mark.
_ACTING = {
    **{opcode: position and -position - 1 for opcode, position in _CHANGING.items()},
    **dict.fromkeys([pickle.INST, pickle.OBJ, pickle.DICT, pickle.FROZENSET]),
    **dict.fromkeys([pickle.PERSID, pickle.NEXT_BUFFER], 0),
    **dict.fromkeys([pickle.BINPERSID, pickle.READONLY_BUFFER], 1),
    **dict.fromkeys([pickle.REDUCE, pickle.NEWOBJ], 2),
    pickle.NEWOBJ_EX: 3,
}


def is_own_note(note: str) -> bool:
    """From Python 3.14, pickle adds notes that retrace the path, and marks them in no other way."""
    return note.startswith("when serializing")


def python3_name(module: str, name: str) -> tuple[str, str]:
    """What `fix_imports` makes of a global. `find_class` would import it too."""
    renamed = _compat_pickle.IMPORT_MAPPING.get(module, module), name
    return _compat_pickle.NAME_MAPPING.get((module, name), renamed)


def extension_name(code: int) -> tuple[str, str] | None:
    """The global behind a code of `copyreg.add_extension`, which has no getter."""
    name: tuple[str, str] | None = vars(copyreg)["_inverted_registry"].get(code)
    return name


def has_extension_codes() -> bool:
    tables = vars(copyreg)
    return bool(tables["_inverted_registry"] or tables["_extension_cache"])


def pickler_in(frame: FrameType | None) -> object:
    """The pickler whose own Python code runs in `frame`. `__reduce_ex__` is not given it."""
    if frame is None or frame.f_code.co_name not in ("dump", "save"):
        return None
    candidate = frame.f_locals.get("self")
    return candidate if isinstance(candidate, pickle.Pickler | pickle._Pickler) else None


def past_delegation(frame: FrameType | None) -> FrameType | None:
    """The first frame that is not another object's `__reduce__`, handing on this one's."""
    while frame is not None and frame.f_code.co_name in ("__reduce__", "__reduce_ex__"):
        if not asks_for_itself(frame):
            break
        frame = frame.f_back
    return frame


def asks_for_itself(frame: FrameType | None) -> bool:
    """Whether the code in `frame` calls `__reduce_ex__`, and does not start a compiled pickler."""
    if frame is None:
        return False
    names = frame.f_code.co_names
    mentions_it = "__reduce_ex__" in names or "__reduce_ex__" in frame.f_code.co_consts
    return mentions_it and "dump" not in names and "dumps" not in names


def identify_dump(frame: FrameType | None, pickler: object) -> object:
    """Within a thread, a key that is the same for all calls from one dump."""
    # The C pickler has no frames, so all its calls come from the instruction that started it.
    return id(pickler) if pickler is not None or frame is None else (id(frame), frame.f_lasti)


def _checking(opcode: bytes, position: int | None) -> Callable[[Any], None]:
    inherited = _BASE.dispatch[opcode[0]]

    def load(self: Any) -> None:
        target = self.metastack[-1][-1] if position is None else self.stack[position]
        self.before_changing(target)
        inherited(self)

    return load


def _load_bytearray(self: Any) -> None:
    # pickle's own allocates whatever length the data claims.
    (size,) = struct.unpack("<Q", self.read(8))
    self.append(bytearray(self.read(size)))


def _invalid(self: Any) -> None:
    raise pickle.UnpicklingError("invalid load key")


class WatchingUnpickler(_BASE):  # type: ignore[misc]
    """An unpickler that calls `before_changing(obj)` for each change, and `find_class` for all.

    It is pickle's Python one. The compiled one sets state on any object, and takes extension
    codes from a cache, without asking.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = {
        **dict.fromkeys(range(256), _invalid),
        **_BASE.dispatch,
        **{opcode[0]: _checking(opcode, position) for opcode, position in _CHANGING.items()},
        pickle.BYTEARRAY8[0]: _load_bytearray,
    }

    def fixed_name(self, module: str, name: str) -> tuple[str, str]:
        return python3_name(module, name) if self.proto < 3 and self.fix_imports else (module, name)

    def get_extension(self, code: int) -> None:
        if (name := extension_name(code)) is None:
            raise pickle.UnpicklingError(f"unregistered extension code {code}")
        self.append(self.find_class(*name))

    def skim_the_rest(
        self, find_class: Callable[[str, str], Any], skip_call: Callable[[Any], None]
    ) -> None:
        """After `load` has failed, read on to the end, and call, build and change nothing."""
        self.find_class = find_class
        while (opcode := self.read(1)) != pickle.STOP:
            if opcode == pickle.REDUCE:
                skip_call(self.stack[-2])
            if opcode == pickle.INST:
                find_class(*(self.readline()[:-1].decode() for _ in range(2)))
            elif opcode == pickle.PERSID:
                self.readline()
            if opcode not in _ACTING:
                self.dispatch[opcode[0]](self)
                continue
            if (count := _ACTING[opcode]) is None:
                self.pop_mark()
            else:
                del self.stack[len(self.stack) - count :]
            if opcode not in _CHANGING:
                self.append(None)
