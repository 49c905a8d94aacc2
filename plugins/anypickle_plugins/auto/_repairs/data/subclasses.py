"""Instances of classes that inherit their way of being pickled from a type of the standard library.

That way calls the subclass with the base's arguments, sends the contents through the subclass's
methods a second time, and often forgets the attributes. Here the base's own code makes and fills
the instance. A class whose `__new__` needs arguments that it would not get is made likewise.
"""

import collections
import contextlib
import copyreg
import enum
import functools
import weakref
from types import FunctionType
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import (
    accepts,
    class_attribute,
    customizes,
    fields_in,
    is_standard,
    overrides,
    own_dict,
    slot_values,
)

_WAYS = ("__reduce_ex__", "__reduce__", "__getnewargs__", "__getnewargs_ex__")
_CONTAINERS: tuple[Any, ...] = (collections.OrderedDict, dict, list, set, collections.deque)
# pickle reads and fills a container through these.
_ACCESSORS = (
    "__setitem__",
    "__iter__",
    "items",
    "append",
    "extend",
    "update",
    "__getattr__",
    "__setattr__",
)
_SIMPLE = (bytes, complex, float, int, str)
_NEW_OBJECT, _RECONSTRUCT = vars(copyreg)["__newobj__"], vars(copyreg)["_reconstructor"]


def reducer_for(dump: DumpState, kind: Any) -> Reducer | None:
    if kind.__base__ is object and kind.__new__ is object.__new__ and len(kind.__bases__) == 1:
        return None  # the usual case, quickly
    standard = [base for base in kind.__mro__[:-1] if is_standard(base.__module__)]
    if (kind in standard and kind is not collections.Counter) or issubclass(kind, enum.Enum):
        return None
    if _says_how_it_is_made(kind, standard):
        return None
    base = next((base for base in standard if _has_a_way(base)), object)
    if base is object:
        return None if accepts(kind.__new__, kind) else _Subclass(kind, base).reduce_other
    subclass = _Subclass(kind, base)
    owner = next(each for each in base.__mro__ if "__reduce__" in vars(each))
    if owner in _CONTAINERS or owner in (collections.Counter, collections.defaultdict):
        return subclass.reduce_container
    if base.__reduce__ is not object.__reduce__ or base.__getstate__ is not object.__getstate__:
        is_container = owner is object and issubclass(base, _CONTAINERS)
        return subclass.reduce_container if is_container else subclass.reduce_other
    # pickle keeps the attributes of these, so it is right unless it runs the subclass's code.
    if issubclass(base, _CONTAINERS):
        is_right = not subclass.runs_own_code and not overrides(kind, base, "__init__")
        return None if is_right else subclass.reduce_container
    return subclass.reduce_other if subclass.runs_own_code else None


def _says_how_it_is_made(kind: type, standard: list[type]) -> bool:
    # A named tuple's `__getnewargs__` suits only the `__new__` that was generated with it.
    for base in kind.__mro__[:-1]:
        own = [
            name for name in _WAYS if getattr(vars(base).get(name), "replaced", name in vars(base))
        ]
        if own and base not in standard:
            return "_fields" not in vars(base) or not overrides(kind, base, "__new__", "__iter__")
    return False


def _has_a_way(base: Any) -> bool:
    return issubclass(base, _CONTAINERS) or overrides(base, object, *_WAYS, "__getstate__")


class _Subclass:
    """The reducers for one subclass of `base`, the nearest class of the standard library."""

    def __init__(self, kind: Any, base: Any) -> None:
        self._kind, self._base = kind, base
        self._base_name = f"{base.__module__.partition('.')[0]}.{base.__name__}"
        self._own_classes = [each for each in kind.__mro__ if not is_standard(each.__module__)]
        self._has_getstate = customizes(kind, "__getstate__")
        is_called = base.__reduce__ is not object.__reduce__ or overrides(
            base, object, "__reduce_ex__"
        )
        names = ["__new__", *(["__init__"] if is_called else [])]
        names += (
            _ACCESSORS
            if issubclass(base, _CONTAINERS)
            else ["__iter__"] * (base in (tuple, frozenset))
        )
        self._has_own_state = overrides(base, object, "__reduce__", "__getstate__")
        self.runs_own_code = overrides(kind, base, *names)
        self._constructors = [kind.__new__, *([kind.__init__] if is_called else [])]
        self._fits: dict[int, bool] = {}

    def reduce_container(self, dump: DumpState, obj: Any) -> Any:
        storage = next(each for each in _CONTAINERS if issubclass(self._kind, each))
        is_forgetful = isinstance(obj, collections.Counter | collections.defaultdict)
        is_own_dict = bool(self._kind.__dictoffset__) and _dict_of(obj) is obj
        is_routed = toolkit.state_reducer(self._kind) is not None
        forgets = is_forgetful and (self._has_getstate or self._fields(obj))
        if not (self.runs_own_code or is_own_dict or forgets or is_routed):
            return NotImplemented
        contents = list(storage.items(obj) if issubclass(storage, dict) else storage.__iter__(obj))
        usual, arguments = self._pickles_call(obj, contents)
        state = (
            None if is_own_dict else self._state(dump, obj, is_forgetful and self._fit(arguments))
        )
        steps: list[Any] = [
            Call(rebuild.fill_container, obj, contents, _settings(obj, is_own_dict))
        ]
        if is_own_dict or not (self._lacks_attributes(obj, state) and self._fit(arguments)):
            maxlen = (((), obj.maxlen),) if storage is collections.deque else ((),)
            made: Any = (
                rebuild.instance,
                (self._kind, f"{storage.__module__}.{storage.__name__}", *maxlen),
            )
        else:
            # Only the subclass's code makes what the state leaves out, so it runs as under pickle.
            made = usual
            if storage is not set and not isinstance(obj, collections.Counter):
                steps.insert(0, Call(rebuild.add_contents, obj, contents))
        return *made, (steps, state, {}), None, None, rebuild.fill_subclass

    def reduce_other(self, dump: DumpState, obj: Any) -> Any:
        reduce_ex = functools.partial(self._reduce_with_attributes, dump)
        routed = toolkit.state_reducer(self._kind, reduce_ex)
        reduced: Any = (routed or reduce_ex)(obj, max(dump.protocol, 2))
        if (arguments := self._arguments_in(reduced)) is None:
            return reduced
        state, fits = reduced[2], self._fit(arguments)
        extras = {}
        if self._has_own_state and not (routed or self._has_getstate):
            # A base's own state, such as a generator's or a UUID's, has none of the attributes.
            extras = {k: v for k, v in self._fields(obj).items() if k not in _names_in(state)}
            extras = {k: v for k, v in extras.items() if not fits or dump.can_write(v)}
        # The subclass's code would make the value anew, so it runs only if nothing else can do.
        has_setstate = customizes(self._kind, "__setstate__")
        lacks = not (has_setstate or routed) and self._lacks_attributes(obj, state, extras)
        if not self.runs_own_code or (fits and (lacks or self._is_kept(dump, obj, arguments))):
            made = reduced[:2]
        else:
            made = self._made_by_base(obj, arguments)
        if extras or type(state or {}) is not dict or customizes(self._kind, "__getattr__"):
            return *made, ([], state, extras), None, None, rebuild.fill_subclass
        return *made, state

    def _reduce_with_attributes(self, dump: DumpState, obj: Any, protocol: int) -> Any:
        """As the base does, and with the attributes as the state if the base has none."""
        reduced = self._base.__reduce_ex__(obj, protocol)
        if (arguments := self._arguments_in(reduced)) is None:
            return reduced
        state = reduced[2] if len(reduced) > 2 else None
        if reduced[0] is self._kind:  # and so it may not have asked `__getstate__`
            is_bare = state is None or (self._kind.__dictoffset__ and state is _dict_of(obj))
            if is_bare and (state is None or self._has_getstate or slot_values(obj)):
                state = self._own_state(dump, obj, state is None and self._fit(arguments))
        return *reduced[:2], state

    def _arguments_in(self, reduced: Any) -> tuple[Any, ...] | None:
        """Those for the class, if the base's way is to call that."""
        if isinstance(reduced, str) or any(part is not None for part in reduced[3:]):
            return None
        arguments: tuple[Any, ...] = reduced[1]
        if reduced[0] is _NEW_OBJECT:
            return arguments[1:]
        return arguments if reduced[0] is self._kind else None

    def _made_by_base(self, obj: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        kind, base = self._kind, self._base
        if base is tuple or base is frozenset:  # a named tuple's arguments are its fields
            return _RECONSTRUCT, (kind, base, tuple(base.__iter__(obj)))
        if base is object or (base in _SIMPLE and len(arguments) == 1):
            return _RECONSTRUCT, (kind, base, *(arguments or [None]))
        return rebuild.instance, (kind, self._base_name, arguments)

    def _pickles_call(self, obj: Any, contents: list[Any]) -> tuple[Any, tuple[Any, ...]]:
        """How pickle makes a container, and the arguments that the subclass then gets."""
        arguments: tuple[Any, ...] = ()
        if isinstance(obj, collections.Counter):
            arguments = (dict(contents),)
        elif isinstance(obj, collections.defaultdict):
            arguments = (obj.default_factory,) if obj.default_factory else ()
        elif isinstance(obj, collections.deque):
            arguments = () if obj.maxlen is None else ((), obj.maxlen)
        elif isinstance(obj, set):
            arguments = (contents,)
        elif not isinstance(obj, collections.OrderedDict):
            return (_NEW_OBJECT, (self._kind,)), ()
        return (self._kind, arguments), arguments

    def _state(self, dump: DumpState, obj: Any, may_drop: bool) -> Any:
        def reduce_ex(obj: Any, protocol: int) -> Any:
            return None, (), self._own_state(dump, obj, may_drop)

        return (toolkit.state_reducer(self._kind, reduce_ex) or reduce_ex)(obj, dump.protocol)[2]

    def _own_state(self, dump: DumpState, obj: Any, may_drop: bool) -> Any:
        """With `may_drop`, pickle would forget the attributes, so none may make the dump fail."""
        if overrides(self._kind, object, "__getstate__"):
            return obj.__getstate__()
        halves = own_dict(obj), slot_values(obj, self._own_classes)
        attributes, slots = (
            {k: v for k, v in half.items() if not may_drop or dump.can_write(v)} for half in halves
        )
        return (attributes or None, slots) if slots else attributes or None

    def _fields(self, obj: Any) -> dict[str, Any]:
        return own_dict(obj) | slot_values(obj, self._own_classes)

    def _fit(self, arguments: tuple[Any, ...]) -> bool:
        if (count := len(arguments)) not in self._fits:
            self._fits[count] = all(accepts(each, None, *arguments) for each in self._constructors)
        return self._fits[count]

    def _lacks_attributes(self, obj: Any, state: Any, extras: Any = ()) -> bool:
        """Whether it has one that is neither in the state nor assigned by `__setstate__`."""
        names = self._fields(obj).keys() - extras - _names_in(state)
        names -= fields_in(obj, state).keys() if names else set()
        setstate = class_attribute(self._kind, "__setstate__")
        if names and type(setstate) is FunctionType:
            names -= set(toolkit.names_in(setstate.__code__, "STORE_ATTR"))
        return bool(names)

    def _is_kept(self, dump: DumpState, obj: Any, arguments: tuple[Any, ...]) -> bool:
        """Whether `__new__` keeps its instances, and so would give the receiver's own."""
        new = self._kind.__new__
        if not self.runs_own_code or not dump.goes_by_name(self._kind):
            return False
        if type(new) is not FunctionType:
            return hasattr(new, "cache_info")
        names = toolkit.names_in(new.__code__, "LOAD_ATTR")
        keys = *arguments[:1], arguments, (self._kind, *arguments)
        for kept in (
            *toolkit.globals_used(new).values(),
            *(class_attribute(self._kind, n) for n in names),
        ):
            if kept is obj:
                return True
            is_cache = isinstance(kept, dict | weakref.WeakValueDictionary)
            with contextlib.suppress(TypeError):  # unhashable arguments are no key
                if is_cache and any(kept.get(key) is obj for key in keys):
                    return True
        return False


def _dict_of(obj: Any) -> Any:
    return object.__getattribute__(obj, "__dict__")


def _names_in(state: Any) -> set[Any]:
    halves = state if type(state) is tuple else [state]
    return {name for half in halves if type(half) is dict for name in half}


def _settings(obj: Any, is_own_dict: bool) -> dict[str, Any]:
    """What a container has besides contents and attributes."""
    settings = {"__dict__": obj} if is_own_dict else {}
    if isinstance(obj, collections.defaultdict):
        settings["default_factory"] = vars(collections.defaultdict)["default_factory"].__get__(obj)
    return settings
