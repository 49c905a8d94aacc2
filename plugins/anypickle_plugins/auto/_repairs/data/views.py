"""Views and proxies. They stay live if what they show travels too."""

import array
from collections import OrderedDict
from types import MappingProxyType
from typing import Any

from ... import rebuild
from ..._dump_state import DumpState, Reducer
from ..._private_apis import held_by

_DICT_VIEWS = {
    type(getattr(base(), name)()): (base, name)
    for base in (dict, OrderedDict)
    for name in ("keys", "values", "items")
}


def reducer_for(dump: DumpState, kind: type) -> Reducer | None:
    if kind in _DICT_VIEWS:
        return _reduce_dict_view
    if kind is MappingProxyType:
        return _reduce_mapping_proxy
    return _reduce_memoryview if kind is memoryview else None


def _reduce_dict_view(dump: DumpState, view: Any) -> Any:
    base, name = _DICT_VIEWS[type(view)]
    (mapping,) = held_by(view)
    if name != "items" and (dump.omits_weak_parts or not dump.holds_strongly(mapping)):
        # The half that the view does not show may be secret, or unable to travel.
        key = name, id(mapping)
        if key not in dump.notes:
            dump.notes[key] = base.fromkeys(view) if name == "keys" else base(enumerate(view)), view
        mapping = dump.notes[key][0]
    return getattr(base, name), (mapping,)


def _reduce_mapping_proxy(dump: DumpState, proxy: Any) -> Any:
    (mapping,) = held_by(proxy)
    return rebuild.mapping_proxy, (mapping,)


def _reduce_memoryview(dump: DumpState, view: memoryview) -> Any:
    source: Any = view.obj
    shows_all = view.c_contiguous and view.nbytes == memoryview(source).nbytes
    if not (shows_all and type(source) in (bytes, bytearray, array.array)):
        source = bytes(view) if view.readonly else bytearray(view)
    if view.nbytes:
        memoryview(bytes(view.itemsize)).cast(view.format)  # type: ignore[call-overload]  # refuses what cannot be rebuilt
    return rebuild.memory_view, (source, view.format, view.shape, view.readonly)
