"""Handing over the memory of arrays and tensors as it is."""

import copyreg
import ctypes
import pickle
import sys
from types import SimpleNamespace
from typing import Any

from .._backend import Backend
from .._loan import Loan, Reducer
from .._stand_ins import Call
from . import rebuild


class ArrayLoan(Loan):
    def begin(self, link: Backend) -> Backend:
        self._storages: dict[int, tuple[Call, Any]] = {}
        self._has_buffers = "buffers" in link.capabilities
        return super().begin(link)

    def reducer_for(self, kind: type) -> Reducer | None:
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if kind in copyreg.dispatch_table or not self._has_buffers:
            return None
        if numpy and kind is numpy.ndarray:
            return _reduce_array
        if torch and kind in (torch.UntypedStorage, torch.storage.TypedStorage):
            return self._reduce_storage
        return None

    def _reduce_storage(self, storage: Any) -> Any:
        """torch's own way copies it, once for each tensor, so that they no longer share it."""
        untyped = getattr(storage, "_untyped_storage", storage)
        if untyped.device.type != "cpu":
            return NotImplemented
        if untyped._cdata not in self._storages:
            stand_in = Call(rebuild.storage, _memory_of(untyped), sys.byteorder)
            self._storages[untyped._cdata] = stand_in, untyped
        stand_in = self._storages[untyped._cdata][0]
        # As from torch.load, an untyped one comes back with a type, which tensors rely on.
        dtype = sys.modules["torch"].uint8 if storage is untyped else storage.dtype
        return rebuild.typed_storage, (stand_in, dtype)


def _memory_of(storage: Any) -> pickle.PickleBuffer | bytes:
    if not storage.nbytes():
        return b""
    if not storage.data_ptr():
        raise ValueError("the tensor's storage has no memory")
    memory: Any = (ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())
    memory.owner = storage
    return pickle.PickleBuffer(memory)


def _reduce_array(array: Any) -> Any:
    """numpy's own way copies dates, and loads a read-only array as one."""
    numpy = sys.modules["numpy"]
    if array.dtype.hasobject or not array.nbytes:
        return NotImplemented
    is_fortran = array.flags.f_contiguous and not array.flags.c_contiguous
    dense = array if is_fortran else numpy.ascontiguousarray(array)
    # It claims to be writable so that the copy will be. Nothing writes to it here.
    address = dense.__array_interface__["data"][0]
    interface = {"version": 3, "typestr": "|u1", "shape": (dense.nbytes,), "data": (address, False)}
    memory = numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=dense))
    from_buffer = memory.__reduce_ex__(5)[0]
    order = "F" if is_fortran else "C"
    return from_buffer, (pickle.PickleBuffer(memory), array.dtype, array.shape, order)
