"""A pool worker's `__main__`: the one namespace of all functions that come from the caller's."""

import contextlib
import pickle
import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

from xxhash import xxh3_128

from ..._backends.pickler_classes import hooked
from ..._base.functions import copy_attributes
from ..._base.parts import own_dict
from ...toolkit import copy_function, globals_guessed, globals_used, is_from_main
from .._arrays import memory_of_tensor
from .reach import functions_under, is_code, names_used_by
from .snapshots import snapshot_of

_SECONDS_TO_COMPARE = 0.5

_receiving: ContextVar["WorkerGlobals"] = ContextVar("anypickle.namespace")

#: A variable, as (None, name), or an attribute of the class, function or module in a variable.
Place = tuple[str | None, str]


class WorkerGlobals:
    """A worker's globals, with a record of which the initializer set and which were sent."""

    def __init__(self) -> None:
        self._variables = _main_globals()
        self._from_initializer: set[Place] = set()
        self._last_sent: dict[str, bytes | None] = {}
        # These three are about the message that is being loaded.
        self._rebound: dict[int, tuple[FunctionType, FunctionType]] = {}
        self._apart: list[FunctionType] = []
        self._arrived: dict[str, tuple[Any, tuple[Any, ...]]] = {}

    def rebind(self, loaded: FunctionType) -> FunctionType:
        """`loaded` with this namespace as its globals. In a cycle it may be unfinished as yet."""
        if id(loaded) not in self._rebound:
            self._rebound[id(loaded)] = loaded, copy_function(loaded, self._variables)
        function = self._rebound[id(loaded)][1]
        copy_attributes(loaded, function)
        self.update(globals_guessed(loaded) | globals_used(loaded))
        return function

    def keep_apart(self, loaded: FunctionType) -> FunctionType:
        """A script's lambda keeps its own globals, or it would reset the named functions'."""
        self._apart.append(loaded)
        return loaded

    def update(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            if (None, name) not in self._from_initializer:
                own = (self._variables[name],) if name in self._variables else ()
                self._arrived[name] = value, self._arrived.get(name, (None, own))[1]
                self._variables[name] = value

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """The block in which a message from the caller is loaded."""
        # These are put back, since loading a class or module can reset them.
        kept = [
            (owner, name, attributes[name])
            for owner, name in self._from_initializer
            if owner is not None and name in (attributes := _attributes(self._variables.get(owner)))
        ]
        token = _receiving.set(self)
        try:
            yield
        finally:
            _receiving.reset(token)
            self._after_loading(kept)

    def _after_loading(self, attributes: list[tuple[str, str, Any]]) -> None:
        for loaded, _ in list(self._rebound.values()):
            self.rebind(loaded)
        for function in self._apart:
            for owner, name in self._from_initializer:
                if owner is None and name in self._variables:
                    function.__globals__[name] = self._variables[name]
        for name, (value, own) in self._arrived.items():
            digest = None if is_code(value) else _digest(value)
            # So a counter, a cache or a random generator lasts from call to call.
            if own and digest is not None and digest == self._last_sent.get(name):
                self._variables[name] = own[0]
            self._last_sent[name] = digest
        for owner, name, value in attributes:
            if _attributes(self._variables.get(owner)):
                setattr(self._variables[owner], name, value)
        self._rebound, self._apart, self._arrived = {}, [], {}

    @contextlib.contextmanager
    def initializing(self, roots: Iterable[Any]) -> Iterator[None]:
        """What the code under `roots` sets or changes in this block wins from then on."""
        functions = functions_under(roots, self._variables)
        variables, attributes = names_used_by(functions, "GLOBAL"), names_used_by(functions, "ATTR")
        before = self._places()
        digests = {
            (owner, name): _digest_if_cheap(value)
            for (owner, name), value in before.items()
            if name in (attributes if owner else variables) and not is_code(value)
        }
        self._from_initializer |= {
            (None, name) for name in names_used_by(functions, "STORE_GLOBAL")
        }
        yield
        for place, value in self._places().items():
            is_changed = place in digests and (digests[place] or 0) != _digest_if_cheap(value)
            if is_changed or before.get(place, before) is not value:
                self._from_initializer.add(place)

    def _places(self) -> dict[Place, Any]:
        places: dict[Place, Any] = {}
        for name, value in list(self._variables.items()):
            places[None, name] = value
            own = _attributes(value).items()
            places |= {(name, key): part for key, part in own if not key.startswith("__")}
        return places


def rebind(loaded: FunctionType, *along: Any) -> FunctionType:
    """Loading what came `along` has brought that up to date."""
    return _receiving.get().rebind(loaded)


def keep_apart(loaded: FunctionType) -> FunctionType:
    return _receiving.get().keep_apart(loaded)


def update_inherited(cls: type, news: tuple[Any, ...]) -> None:
    changed, deleted, _along = news
    for name, value in changed.items():
        setattr(cls, name, value)
    for name in vars(cls).keys() & deleted:
        delattr(cls, name)


def update_globals(variables: dict[str, Any]) -> None:
    _receiving.get().update(variables)


def _main_globals() -> dict[str, Any]:
    variables = vars(sys.modules["__main__"])
    # A spawned child's __main__ is only a copy of the namespace that the script ran in.
    for function in functions_under(list(variables.values()), None):
        if function.__globals__.get("__name__") == "__mp_main__":
            return function.__globals__
    return variables


def _attributes(value: Any) -> Any:
    if issubclass(type(value), ModuleType):  # which dill writes with its attributes
        return own_dict(value)
    is_ours = issubclass(type(value), type | FunctionType) and is_from_main(value)
    return vars(value) if is_ours else {}


def _reduce_for_digest(obj: Any) -> Any:
    if type(obj) is FunctionType and obj.__module__ == "__main__":
        raise TypeError  # it may have been redefined
    if issubclass(type(obj), type | FunctionType) and obj is not int:
        return int, (id(obj),)
    # A tensor's own pickle has an address in it.
    memory = memory_of_tensor(obj)
    return NotImplemented if memory is None or obj.is_shared() else (int, memory)


_Digester = hooked(pickle.Pickler, reducer=_reduce_for_digest)


def _digest(value: Any) -> bytes | None:
    """Equal only for equal contents. None if there is no telling."""
    hasher = xxh3_128()
    try:
        file = SimpleNamespace(write=lambda chunk: hasher.update(pickle.PickleBuffer(chunk).raw()))
        _Digester(file, 5).dump(value)
    except Exception:
        return None
    return hasher.digest()


def _digest_if_cheap(value: Any) -> bytes | None:
    """A fork may inherit gigabytes, and reading all their small objects would copy them."""
    snapshot = snapshot_of(value, time.monotonic() + _SECONDS_TO_COMPARE)
    return snapshot.digest if snapshot and snapshot.is_complete else None
