"""Subclasses of `numpy.ndarray`, whose attributes numpy does not pickle."""

import sys
from typing import Any

from . import rebuild
from ._job import Job, Reducer
from ._slots import slot_values

_PROTOCOL = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")


def reducer_for(job: Job, kind: type) -> Reducer | None:
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    if ndarray is None or not issubclass(kind, ndarray):
        return None
    # numpy's own subclasses drop attributes on purpose: a loaded memmap maps no file.
    is_users = kind.__module__.partition(".")[0] != "numpy"
    is_default = all(getattr(kind, name) is getattr(ndarray, name) for name in _PROTOCOL)
    return _reduce_array if is_users and is_default else None


def _reduce_array(job: Job, array: Any) -> Any:
    everything = {**getattr(array, "__dict__", {}), **slot_values(array)}
    fields = {k: v for k, v in everything.items() if job.can_write(v)}
    if not fields:
        return NotImplemented
    constructor, arguments, state = array.__reduce__()
    return constructor, arguments, (state, fields), None, None, rebuild.fill_array
