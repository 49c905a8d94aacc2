"""Objects that go by a name of their own: what decorators make, and what `__reduce__` names."""

import functools
import re
from typing import Any

import anypickle
from anypickle.introspection import (
    SCALARS,
    attribute_at,
    attributes,
    customizes,
    has_only_attributes,
    module_name_of,
    own_dict,
    place_of,
)

from ... import rebuild
from ..._dump_state import DumpState, Reducer, with_shortcut
from ..data.sentinels import Place, as_one_object, reference_to


def around(kind: type, usual: Reducer | None) -> Reducer | None:
    """Return the reducer for a type whose own is `usual`, and whose instances may be exported."""
    if not customizes(kind, "__call__"):
        return usual
    reducer = functools.partial(_reduce_callable, usual)
    return reducer if usual else with_shortcut(_leave_if_nameless, reducer)


def _leave_if_nameless(obj: Any) -> Any:
    return NotImplemented if _own_name(obj) is None else None


def _own_name(obj: Any) -> str | None:
    for attribute in "__qualname__", "__name__":
        try:  # past any `__getattr__`, which is the user's code
            name = own_dict(obj).get(attribute) or object.__getattribute__(obj, attribute)
        except (AttributeError, TypeError):
            name = None if customizes(type(obj), "__getattr__") else getattr(obj, attribute, None)
        if type(name) is str:
            return name
    return None


def _reduce_callable(usual: Reducer | None, dump: DumpState, obj: Any) -> Any:
    """Refer to what a module exports under its own name, if that cannot be copied."""
    place = _export_of(dump, obj)
    # In a dry run, one way or the other succeeds for all but the object that it is about.
    if place and (obj is not dump.root if dump.is_dry_run else not dump.can_write(obj)):
        return reference_to(place)
    return NotImplemented if usual is None else usual(dump, obj)


def _export_of(dump: DumpState, obj: Any) -> Place | None:
    if (name := _own_name(obj)) is None:
        return None
    module = getattr(obj, "__module__", None)
    if not (type(module) is str and attribute_at(module, name) is obj):
        module, path = place_of(obj) or ("", "")
        if path != name:
            return None
    return None if dump.sends_module(module) else (module, name)


def without_local_names(dump: DumpState, obj: Any, reduced: Any) -> Any:
    """Return an object's own reduction, unless that is a name which no other process has."""
    if type(reduced) is str:
        module = str(module_name_of(obj, reduced))
        if attribute_at(module, reduced) is not obj or not dump.sends_module(module):
            return reduced
        name = f"{module}.{reduced}"
    elif not (callable(obj) and (name := _name_in_main(reduced)) and dump.main_goes_by_value):
        return reduced
    dump.sent_main_by_value = True
    dump.owned.add(id(obj))
    kind, state = type(obj), attributes(obj)
    if has_only_attributes(kind) and callable(obj):  # a wrapper, which is code like a function
        return object.__new__, (kind,), state, None, None, rebuild.set_fields
    if has_only_attributes(kind) and SCALARS.issuperset(map(type, state.values())):
        return as_one_object(dump, obj, rebuild.new_marker, kind, state)
    raise anypickle.DumpError(
        f"it is pickled as the name {name}, which no other process has\n"
        "Define it in a module that the receiver can import."
    )


def _name_in_main(reduced: Any) -> str:
    """Return the name in `__main__` by which a wrapper's reduction looks up its function."""
    arguments = reduced[1] if type(reduced) is tuple and len(reduced) > 1 else ()
    texts = (each for each in arguments if type(each) is str) if type(arguments) is tuple else ()
    return next((text for text in texts if re.fullmatch(r"__main__[.:][\w.]+", text)), "")
