"""Applying the backend in force while someone else's pickler does the work.

That pickler keeps every field that it can write. Each other field becomes a carrier: the backend
writes it, and borrows from the pickler whatever in it the pickler can write. So objects stay
shared, and queues and tensors still meet multiprocessing's and torch's reducers.
"""

import operator
import pickle
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _rebuild
from ._backend import Backend, links_of
from ._channel import Blanks, Channel
from ._pickler_backend import PicklerBackend
from ._probe import ATOMS, Probe, is_plainly_fine, map_fields
from ._selection import current_backend
from ._stand_ins import Call, Later
from ._state import padded

# Above this cost, a probe's findings are worth keeping for the rest of the dump.
_COSTLY_PROBE = 1000
# Carriers nest through what they borrow. Below this level states wait, to bound the recursion.
_DEEPEST_NESTING = 4

# Only the other pickler's memo keeps a session alive, so it ends with that pickler.
_sessions: "weakref.WeakValueDictionary[object, _Session]" = weakref.WeakValueDictionary()


def assist(obj: Any, reduced: Any, caller: FrameType | None) -> Any:
    """The result of `__reduce_ex__`, changed only where the calling pickler needs help."""
    backend = current_backend()
    if isinstance(reduced, str) or is_plainly_fine(backend, reduced):
        return reduced
    pickler = _pickler_of(caller)
    if _writes_functions(type(pickler)):
        return reduced
    key = _identify_dump(caller, pickler)
    session = _sessions.get(key)
    if session is None or not session.continues_with(obj, backend):
        session = _sessions[key] = _Session(backend)
    return session.assist(obj, reduced)


def _pickler_of(caller: FrameType | None) -> object:
    """The calling pickler, if Python code of its own is what calls."""
    if caller is None or caller.f_code.co_name not in ("dump", "save"):
        return None
    candidate = caller.f_locals.get("self")
    return candidate if isinstance(candidate, pickle.Pickler | pickle._Pickler) else None


def _writes_functions(cls: type) -> bool:
    """dill and cloudpickle, vendored or not. Help would only split what they keep whole."""
    return any(
        "cloudpickle" in base.__module__ or base.__module__ == "dill._dill" for base in cls.__mro__
    )


def _identify_dump(caller: FrameType | None, pickler: object) -> object:
    if pickler is not None or caller is None:
        return threading.get_ident(), id(pickler)
    # The C pickler has no frames, so all its calls come from the instruction that started it.
    return threading.get_ident(), id(caller), caller.f_lasti


class _Keeper(Call):
    """Loads as the constructor that it stands for. In the memo, it keeps the session alive."""

    def __init__(self, constructor: Callable[..., Any], session: "_Session") -> None:
        super().__init__(operator.getitem, (constructor,), 0)
        self._session = session


class _Session:
    """What is known about one dump by someone else's pickler."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Nothing here may refer back to the session: in a cycle it would outlive the pickler.
        self._probe = Probe(backend)
        self._reduced: set[int] = set()
        self._blanks: Blanks = {}
        self._channel: Channel | None = None
        self._carriers: weakref.WeakValueDictionary[int, Later] | None = None
        self._nesting = 0
        self._waiting: list[Call] = []
        self._is_kept = False
        self._has_failed = False

    def continues_with(self, obj: Any, backend: Backend) -> bool:
        is_repeat = id(obj) in self._reduced and id(obj) not in self._blanks
        return not (is_repeat or self._has_failed) and links_of(backend) == links_of(self._backend)

    def assist(self, obj: Any, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
        self._reduced.add(id(obj))
        constructor, arguments, state, items, pairs, setter = padded(reduced)
        if any(map(self._probe.needs_backend, (constructor, *arguments))):
            if not all(isinstance(link, PicklerBackend) for link in links_of(self._backend)):
                return self._carry(obj, [])  # such a backend can only write the object whole
            self._blanks[id(obj)] = constructor, arguments
            constructor, arguments = self._carry(obj, [constructor, *arguments])
        if items is not None:
            items = iter([self._field(item) for item in items])
        if pairs is not None:
            pairs = iter([(self._field(key), self._field(value)) for key, value in pairs])
        state = self._state(obj, state, setter)
        if not self._is_kept and self._probe.cost > _COSTLY_PROBE:
            constructor, self._is_kept = _Keeper(constructor, self), True
        if setter is not None:
            return constructor, arguments, state, items, pairs, self._field(setter)
        return (constructor, arguments, state, items, pairs)[: max(len(reduced), 3)]

    def _state(self, obj: Any, state: Any, setter: Any) -> Any:
        fields: list[Any] = []
        map_fields(obj, state, fields.append)
        if not any(map(self._probe.needs_backend, fields)):
            return state
        state = map_fields(obj, state, self._field)
        if self._nesting < _DEEPEST_NESTING or setter is not None:
            return state
        self._waiting.append(Call(_rebuild.set_state, obj, state))
        return None

    def _field(self, value: Any) -> Any:
        if type(value) in ATOMS or not self._probe.needs_backend(value):
            return value
        if self._carriers is None:
            self._carriers, self._is_kept = weakref.WeakValueDictionary(), True
        return self._carriers.setdefault(id(value), Later(self._carry, value, [value]))

    # A carrier takes three steps, since each depends on what the pickler wrote in the one before.

    def _carry(self, value: Any, roots: list[Any]) -> tuple[Any, ...]:
        """Show the channel to the pickler, which reveals whether it is the same pickler."""
        self._is_kept = True
        return _rebuild.last, (self._open_channel(), Later(self._borrow, value, roots))

    def _borrow(self, value: Any, roots: list[Any]) -> tuple[Any, ...]:
        """Have the pickler write its share first, with any carriers in that."""
        inside, outside = self._probe.border(roots, self._open_channel().delivered)
        outside = [obj for obj in outside if id(obj) not in self._blanks]
        self._nesting += 1
        return _rebuild.last, (*outside, Later(self._write, value, inside, outside))

    def _write(self, value: Any, inside: set[int], outside: list[Any]) -> tuple[Any, ...]:
        self._nesting -= 1
        channel = self._open_channel()
        borrowed = channel.borrow(outside)
        try:
            stream, payload = channel.write(value)
        except BaseException:
            self._has_failed = True  # the traceback keeps this session alive
            raise
        self._blanks.pop(id(value), None)
        channel.delivered |= inside
        call = _rebuild.receive, (channel, borrowed, stream, payload)
        if not self._waiting:
            return call
        waiting, self._waiting = self._waiting, []
        return _rebuild.first, (Call(call[0], *call[1]), *waiting)

    def _open_channel(self) -> Channel:
        if self._channel is None or self._channel.is_stale:
            self._channel = Channel(self._backend, self._blanks)
        return self._channel
