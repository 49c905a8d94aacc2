"""One pass of the C pickler, which turns to cloudpickle only for what needs it."""

import copyreg
import functools
import io
import pickle
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import anypickle
from anypickle import toolkit

_SINGLETON_TYPES = (type(None), type(...), type(NotImplemented))
_ONLY_CLOUDPICKLE_WRITES = {CellType, CodeType, MappingProxyType, ModuleType}
_ONLY_CLOUDPICKLE_WRITES |= {MethodType, classmethod, property, staticmethod}


class AutoPickler(pickle.Pickler):
    wrote_bytecode = False

    def __init__(self, file: Any, protocol: int, **options: Any) -> None:
        super().__init__(file, protocol, **options)
        self._protocol = protocol

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind is CodeType:
            self.wrote_bytecode = True
        if kind in copyreg.dispatch_table:
            return NotImplemented
        if kind is MethodType and toolkit.is_found_by_name(obj):
            return NotImplemented
        if kind is FunctionType or issubclass(kind, type):
            return NotImplemented if _goes_by_name(obj) else self._cloud.reducer_override(obj)
        if reducer := toolkit.state_reducer(kind):
            return reducer(obj, self._protocol)
        if kind in _ONLY_CLOUDPICKLE_WRITES or "_cloud" in vars(self):
            reduce = self._cloud.dispatch_table.get(kind)
            return reduce(obj) if reduce else NotImplemented
        return NotImplemented

    @functools.cached_property
    def _cloud(self) -> Any:
        try:
            import cloudpickle
        except ImportError as error:
            raise anypickle.DumpError(
                "part of it must travel by value, which needs cloudpickle. "
                "Install it with: pip install cloudpickle"
            ) from error
        return cloudpickle.Pickler(io.BytesIO(), self._protocol)


def _goes_by_name(definition: Any) -> bool:
    if toolkit.is_from_main(definition) and toolkit.main_is_interactive():
        return False
    return toolkit.is_importable(definition) or definition in _SINGLETON_TYPES
