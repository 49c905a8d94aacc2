"""numpy's views, which stay views of an array that travels too."""

import bisect
import sys
from typing import Any

from anypickle.introspection import is_from_data_library
from anypickle.toolkit import Call

from ... import rebuild
from ..._dump_state import DumpState
from ..._live_graph import levels


def reduce_view(dump: DumpState, array: Any) -> Any:
    """Return a reduction of an array as a view of another, or None if it is to be a copy."""
    if array.flags.owndata or not dump.is_real:
        return None
    if reduce_view not in dump.notes:
        dump.notes[reduce_view] = _wholes_by_view(dump)
    if (whole := dump.notes[reduce_view].get(id(array))) is None:
        return None
    offset = _address(array) - _address(whole)
    arguments = array.shape, array.dtype, whole, offset, array.strides
    # A checkpoint's arrays are writable, which one that repeats an element cannot be.
    is_freed = dump.once.destination.purpose == "checkpoint" and all(array.strides)
    if array.flags.writeable or is_freed:
        return type(array), arguments
    return rebuild.read_only, (Call(type(array), *arguments),)


def _wholes_by_view(dump: DumpState) -> dict[int, Any]:
    """Return by a view's id the contiguous array in the payload that has all of its memory."""
    ndarray = sys.modules["numpy"].ndarray
    # pandas keeps the views in its frames apart by other means, which do not travel.
    found = levels([dump.root], dump.travels, lambda kind: not is_from_data_library(kind))
    held = (each for level in found for each in level if type(each) is ndarray)
    arrays = [each for each in held if each.nbytes and not each.dtype.hasobject]
    if not _match(arrays, arrays):
        return {}
    # Only now is it worth a pass to learn which of them a `__getstate__` leaves at home.
    return _match(arrays, list(filter(dump.holds_strongly, arrays)))


def _match(views: list[Any], candidates: list[Any]) -> dict[int, Any]:
    spans = [(*_span(each), each) for each in candidates if each.flags.forc]
    spans.sort(key=lambda s: (s[0], -s[1], not s[2].flags.owndata, not s[2].flags.writeable))
    widest: list[tuple[int, int, Any]] = []
    for span in spans:
        if not widest or span[1] > widest[-1][1]:
            widest.append(span)
    starts, wholes = [span[0] for span in widest], {}
    for view in views:
        start, end = _span(view)
        if position := bisect.bisect_right(starts, start):
            _, whole_end, whole = widest[position - 1]
            is_usable = whole.flags.writeable or not view.flags.writeable
            if end <= whole_end and whole is not view and is_usable:
                wholes[id(view)] = whole
    return wholes


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def _span(array: Any) -> tuple[int, int]:
    """Return the address of an array's lowest byte, and the one after its highest."""
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = _address(array) + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.itemsize
