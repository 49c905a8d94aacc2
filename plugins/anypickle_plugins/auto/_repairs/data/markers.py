"""Objects that are right only as the receiver's own: markers, and a library's bound methods.

A marker, such as `dataclasses.MISSING`, is compared by identity. Anything else that pickle can copy
is copied, though a module may hold it.
"""

import collections
import functools
import itertools
import pkgutil
import re
import sys
from collections.abc import Mapping
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import (
    ATOMS,
    DEFINITIONS,
    MAIN_NAMES,
    attribute_at,
    fields_of,
    is_plain_python,
    overrides,
)
from ..._search import exports
from ..._search.bytecode import compared_by_identity, compared_in
from ..._search.exports import Place
from ..._tracking import identities

_MARKER_NAME = re.compile(
    r"_*(sentinel|marker|missing|nothing|unset|undefined|unspecified|absent|omit(ted)?|auto"
    r"|not_?(set|given|provided)|no_?(value|default))_?(type|class)?",
    re.IGNORECASE,
)


def around(dump: DumpState, kind: type, usual: Reducer | None) -> Reducer | None:
    """The reducer for a type whose own is `usual`, if some of its instances may be markers."""
    if not _may_have_markers(dump, kind):
        return usual

    def reduce(dump: DumpState, obj: Any) -> Any:
        reduced = _reduce_marker(dump, obj)
        return usual(dump, obj) if reduced is NotImplemented and usual else reduced

    return reduce


def is_the_receivers(dump: DumpState, obj: Any) -> bool:
    if type(obj) is MethodType or type(obj) is BuiltinFunctionType:
        return reduce_exported_method(dump, obj) is not NotImplemented
    return _may_have_markers(dump, type(obj)) and _reduce_marker(dump, obj) is not NotImplemented


def reduce_exported_method(dump: DumpState, method: Any) -> Any:
    """A copy would take along the object behind it, which the library's other functions share."""
    if leave_if_unbound(method) is NotImplemented:
        return NotImplemented
    place = exports.place_of(method)
    return NotImplemented if place is None or dump.sends_module(place[0]) else reference_to(place)


def leave_if_unbound(method: Any) -> Any:
    owner = method.__self__
    return NotImplemented if owner is None or issubclass(type(owner), (type, ModuleType)) else None


def reference_to(place: Place) -> tuple[Any, ...]:
    return pkgutil.resolve_name, (":".join(place),)


def library_place(dump: DumpState, obj: Any) -> Place | None:
    """Where a module that the receiver imports has `obj`, even if it got that only lately."""
    if exports not in dump.notes:
        dump.notes[exports] = True
        exports.refresh()
    place = exports.place_of(obj)
    return None if place is None or dump.sends_module(place[0]) else place


def main_place(dump: DumpState, obj: Any) -> Place | None:
    # Not kept between dumps, since a script goes on defining names.
    if "main" not in dump.notes:
        found = exports.exports_of("__main__")
        dump.notes["main"] = {id(value): ("__main__", path) for path, value in list(found)[::-1]}
    place: Place | None = dump.notes["main"].get(id(obj))
    return place


def as_one_object(dump: DumpState, obj: Any, *call: Any) -> tuple[Any, ...] | None:
    """If a definition that travels by value owns `obj`: one object at the receiver, for good."""
    place = main_place(dump, obj) if dump.main_goes_by_value else None
    if place is None and id(obj) not in dump.owned and not identities.has_key(obj):
        return None
    return rebuild.one_object, (identities.key_of(obj), place and (*place, id(obj)), *call)


def marker_texts(dump: DumpState) -> list[tuple[str, str, str]]:
    """The strings of the payload's libraries that they, or its own code, compare by identity."""
    found = []
    compared = set().union(*(compared_by_identity(code) for code, _ in dump.codes.values()))
    for module in itertools.filterfalse(dump.sends_module, dump.libraries.difference(MAIN_NAMES)):
        paths, compared_there = _texts_of(module, *_signature_of(module))
        for path in (path for name in compared_there | compared for path in paths.get(name, ())):
            # Python keeps only one of each of the shortest.
            if type(text := attribute_at(module, path)) is str and len(text) > 1:
                found.append((text, module, path))
    return found


def has_texts(module: str) -> bool:
    """Whether `marker_texts` finds any there for a payload without code."""
    size, spec = _signature_of(module)
    return module not in MAIN_NAMES and bool(_texts_of(module, size, spec)[1])


@functools.lru_cache(maxsize=1024)
def _texts_of(module: str, *signature: int) -> tuple[dict[str, list[str]], set[str]]:
    """The paths of its and its classes' strings by name, and the names that it compares."""
    members, paths = getattr(sys.modules.get(module), "__dict__", {}), collections.defaultdict(list)
    owners = {f"{name}.": vars(each) for name, each in list(members.items()) if type(each) is type}
    for prefix, owner in {"": members, **owners}.items():
        for name, value in list(owner.items()):
            if type(value) is str and not name.startswith("__"):
                paths[name].append(prefix + name)
    return paths, compared_in(members, set(paths))


def _reduce_marker(dump: DumpState, obj: Any) -> Any:
    kind, label = type(obj), fields_of(obj)
    if not ATOMS.issuperset(map(type, label.values())):
        return NotImplemented
    place = _near_its_class(dump, kind).get(id(obj))
    if place is None and _is_marker_class(kind):
        place = library_place(dump, obj) or main_place(dump, obj)
    if not _is_marker(obj, label, place):
        return NotImplemented
    if place is None or dump.sends_module(place[0]) or not dump.goes_by_name(kind):
        return as_one_object(dump, obj, rebuild.new_marker, kind, label) or NotImplemented
    if place[0] in MAIN_NAMES and not _is_constant(place):
        return NotImplemented  # a script's variable, which a rerun may use for something else
    return rebuild.sentinel, (*place, kind, label)


def _is_marker(obj: Any, label: dict[str, Any], place: Place | None) -> bool:
    kind: Any = type(obj)
    is_text = all(type(value) is str for value in label.values())
    if kind is object or (is_text and kind.__name__.lower().endswith("sentinel")):
        return True
    public = () if label else (each for each in dir(kind) if each[:1] != "_")
    is_blank = not label and all(getattr(kind, each) is obj for each in public)
    if is_blank and (_is_marker_class(kind) or not kind.__dictoffset__):
        return True
    if place is None:
        return False
    module, name = place[0], place[1].rpartition(".")[2]
    # An empty namespace, which is yet to be filled, is neither named nor shown as a marker is.
    is_shown = is_blank and name.isupper() and overrides(kind, object, "__repr__", "__bool__")
    if is_shown or (is_text and _is_constant(place) and _MARKER_NAME.fullmatch(name)):
        return True
    if module in MAIN_NAMES:
        return bool(compared_in(vars(sys.modules[module]), {name}))
    return bool(_compared_among(module, frozenset([name]), *_signature_of(module)))


def _is_constant(place: Place) -> bool:
    name = place[1].rpartition(".")[2]
    return name.isupper() or name.startswith("_")


@functools.lru_cache(maxsize=1024)
def _compared_among(module: str, names: frozenset[str], *signature: int) -> set[str]:
    return compared_in(getattr(sys.modules.get(module), "__dict__", {}), set(names))


def _signature_of(module: str) -> tuple[int, int]:
    """It changes when the module gets another variable, or is reloaded."""
    members = getattr(sys.modules.get(module), "__dict__", {})
    return len(members), id(members.get("__spec__"))


def _is_marker_class(kind: type) -> bool:
    name = kind.__name__
    return kind is object or name.lower().endswith("sentinel") or bool(_MARKER_NAME.fullmatch(name))


def _may_have_markers(dump: DumpState, kind: Any) -> bool:
    return has_only_identity(kind) and (_is_marker_class(kind) or bool(_near_its_class(dump, kind)))


def places_to_watch(kind: Any) -> list[tuple[Mapping[str, Any], list[str]]] | None:
    """The variables that an instance must be in to be a marker. None if it need not be in any."""
    if not has_only_identity(kind):
        return []
    does_nothing = all(each.startswith("_") for each in dir(kind))
    if _is_marker_class(kind) or kind in map(type, vars(kind).values()):
        return None
    if does_nothing and not kind.__dictoffset__:
        return None
    is_shown = does_nothing and overrides(kind, object, "__repr__", "__bool__")
    owners = [(module, vars(sys.modules[module])) for module in _modules_near(kind)]
    places = []
    for module, members in *owners, (kind.__module__, vars(kind)):
        names = [name for name, value in list(members.items()) if _is_variable(name, value, kind)]
        compared = _compared_among(module, frozenset(names), *_signature_of(module))
        named = (n for n in names if _MARKER_NAME.fullmatch(n) or (is_shown and n.isupper()))
        places.append((members, [*compared.union(named)]))
    return places


def _is_variable(name: object, value: Any, kind: type) -> bool:
    is_definition = issubclass(type(value), DEFINITIONS) or hasattr(type(value), "__get__")
    is_special = type(name) is not str or name.endswith("__")
    return type(name) is str and (type(value) is kind or not (is_definition or is_special))


def has_only_identity(kind: Any) -> bool:
    return (
        kind.__eq__ is object.__eq__
        and kind.__hash__ is object.__hash__
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__getstate__ is object.__getstate__
        and is_plain_python(kind)
    )


def _near_its_class(dump: DumpState, kind: type) -> dict[int, Place]:
    """The instances that the class has, and the modules that define or import it."""
    key, home = ("markers", kind), kind.__module__
    if key not in dump.notes:
        owners: list[Any] = [(name, "", vars(sys.modules[name])) for name in _modules_near(kind)]
        owners += [(home, f"{kind.__qualname__}.", vars(kind))] if home in sys.modules else []
        dump.notes[key] = {
            id(value): (module, prefix + name)
            for module, prefix, members in reversed(owners)
            for name, value in reversed(members.copy().items())
            if type(value) is kind
        }
    places: dict[int, Place] = dump.notes[key]
    return places


def _modules_near(kind: type) -> list[str]:
    modules = [kind.__module__, *_holders_of(kind.__module__, kind.__name__, len(sys.modules))]
    return [name for name in modules if sys.modules.get(name)]


@functools.lru_cache(maxsize=1024)
def _holders_of(home: str, name: str, module_count: int) -> list[str]:
    """The other libraries that import this class and have an instance of it."""
    kind = attribute_at(home, name)
    users = (each for each in exports.modules_with(name, kind) if each != home and kind is not None)
    return [each for each in users if kind in map(type, list(vars(sys.modules[each]).values()))]
