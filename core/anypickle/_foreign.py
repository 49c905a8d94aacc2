"""Applying the backend in force while someone else's pickler does the work.

That pickler keeps every field that it can write. Each other field becomes a carrier: the backend
writes it, and borrows from the pickler whatever in it the pickler can write. So objects stay
shared, and queues and tensors still meet multiprocessing's and torch's reducers.
"""

import functools
import operator
import pickle
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _rebuild
from ._backend import Backend, links_of
from ._channel import Blanks, Channel, accepts
from ._pickler_backend import PicklerBackend
from ._probe import ATOMS, Probe, map_fields
from ._selection import current_backend
from ._state import padded

# Above this cost, a probe's findings are worth keeping for the rest of the dump.
_COSTLY_PROBE = 1000
# Carriers nest through what they borrow. Below this level states wait, to bound the recursion.
_DEEPEST_NESTING = 4

_PYTHON_SAVE = vars(pickle._Pickler)["save"].__code__

# Only the other pickler's memo keeps a session alive, so it ends with that pickler.
_sessions: "weakref.WeakValueDictionary[object, _Session]" = weakref.WeakValueDictionary()


def assist(obj: Any, reduced: Any, caller: FrameType | None) -> Any:
    """The result of `__reduce_ex__`, changed only where the calling pickler needs help."""
    if isinstance(reduced, str):
        return reduced
    key, backend = _identify_dump(caller), current_backend()
    session = _sessions.get(key)
    if session is None or not session.continues_with(obj, backend):
        session = _sessions[key] = _Session(backend)
    return session.assist(obj, reduced)


def _identify_dump(caller: FrameType | None) -> object:
    if caller is None:
        return threading.get_ident()
    if caller.f_code is _PYTHON_SAVE:
        return id(caller.f_locals["self"])
    # The C pickler has no frames, so all its calls come from the instruction that started it.
    return threading.get_ident(), id(caller), caller.f_lasti


class _Step:
    """Stands for the result of a call, which is decided only when the pickler reaches it."""

    def __init__(self, decide: Callable[..., tuple[Any, ...]], *arguments: Any) -> None:
        self._decide, self._arguments = decide, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._decide(*self._arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, ...]:
    return function, arguments


class _DictKeepingSession(dict[Any, Any]):
    """Loads as a plain dict. Unlike one, it can hold on to the session from inside the memo."""

    session: "_Session"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


class _Session:
    """What is known about one dump by someone else's pickler."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Nothing here may refer back to the session: in a cycle it would outlive the pickler.
        self._probe = Probe(
            functools.partial(_must_carry, backend), functools.partial(accepts, backend)
        )
        self._reduced: set[int] = set()
        self._blanks: Blanks = {}
        self._channel: Channel | None = None
        self._carriers: weakref.WeakValueDictionary[int, _Step] | None = None
        self._nesting = 0
        self._waiting: list[_Step] = []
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
        if setter is not None:
            return constructor, arguments, state, items, pairs, self._field(setter)
        return (constructor, arguments, state, items, pairs)[: max(len(reduced), 3)]

    def _state(self, obj: Any, state: Any, setter: Any) -> Any:
        fields: list[Any] = []
        map_fields(obj, state, fields.append)
        if any(map(self._probe.needs_backend, fields)):
            state = map_fields(obj, state, self._field)
            if self._nesting < _DEEPEST_NESTING or setter is not None:
                return state
            self._waiting.append(_Step(_call, _rebuild.set_state, obj, state))
            return None
        if self._is_kept or self._probe.cost < _COSTLY_PROBE or state is None:
            return state
        self._is_kept = True
        if type(state) is not dict:
            return _Step(self._unchanged, state)
        keeper = _DictKeepingSession(state)
        keeper.session = self
        return keeper

    def _unchanged(self, state: Any) -> tuple[Any, ...]:
        return operator.getitem, ((state,), 0)

    def _field(self, value: Any) -> Any:
        if type(value) in ATOMS or not self._probe.needs_backend(value):
            return value
        if self._carriers is None:
            self._carriers = weakref.WeakValueDictionary()
        return self._carriers.setdefault(id(value), _Step(self._carry, value, [value]))

    # A carrier takes three steps, since each depends on what the pickler wrote in the one before.

    def _carry(self, value: Any, roots: list[Any]) -> tuple[Any, ...]:
        """Show the channel to the pickler, which reveals whether it is the same pickler."""
        self._is_kept = True
        return _rebuild.last, (self._open_channel(), _Step(self._borrow, value, roots))

    def _borrow(self, value: Any, roots: list[Any]) -> tuple[Any, ...]:
        """Have the pickler write its share first, with any carriers in that."""
        inside, outside = self._probe.border(roots, self._open_channel().delivered)
        outside = [obj for obj in outside if id(obj) not in self._blanks]
        self._nesting += 1
        return _rebuild.last, (*outside, _Step(self._write, value, inside, outside))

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
        return _rebuild.first, (_Step(_call, call[0], *call[1]), *waiting)

    def _open_channel(self) -> Channel:
        if self._channel is None or self._channel.is_stale:
            self._channel = Channel(self._backend, self._blanks)
        return self._channel


def _must_carry(backend: Backend, obj: Any) -> bool:
    first = links_of(backend)[0]
    return isinstance(first, PicklerBackend) and first.must_carry(obj)
