"""Subclasses of `numpy.ndarray`, whose attributes numpy does not pickle."""

import sys
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._introspection import fields_of

_PROTOCOL = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    if ndarray is None or not issubclass(kind, ndarray):
        return None
    own = [base for base in kind.__mro__ if base.__module__.partition(".")[0] != "numpy"]
    # A loaded memmap maps no file, so it drops its attributes on purpose.
    if own[0] is not kind or issubclass(kind, sys.modules["numpy"].memmap):
        return None
    is_default = all(vars(base).keys().isdisjoint(_PROTOCOL) for base in own if base is not object)
    return _reduce_array if is_default else None


def _reduce_array(dump: DumpState, array: Any) -> Any:
    fields = fields_of(array)
    if type(array).__reduce__ is not sys.modules["numpy"].ndarray.__reduce__:
        # As for a masked array, whose state has its private attributes in another form.
        fields = {name: value for name, value in fields.items() if not name.startswith("_")}
    fields = {name: value for name, value in fields.items() if dump.can_write(value)}
    if not fields:
        return NotImplemented
    constructor, arguments, state = array.__reduce__()
    return constructor, arguments, (state, fields), None, None, rebuild.fill_array
