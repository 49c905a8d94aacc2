"""Reading what pickle, cloudpickle and dill wrote on their own."""

import io
import pickle
from typing import Any

from ._allow import in_force
from ._errors import BackendError, CorruptPayloadError, LoadError, UnavailableReaderError
from ._naming import public_module
from ._pickler_backend import PicklerBackend, derive
from ._registry import configure

# dill writes these two, and only its own Unpickler knows them.
_DILL_PSEUDO_GLOBALS = {("__builtin__", "__main__"), ("__builtin__", "NoneType")}


class _Unpickler(pickle.Unpickler):
    """Hands over to dill's rules at the first name that shows dill wrote the data."""

    dill_unpickler: Any = None
    names: set[str]

    def find_class(self, module: str, name: str) -> Any:
        self.names.add(name)
        module = public_module(module)
        if module.partition(".")[0] != "dill" and (module, name) not in _DILL_PSEUDO_GLOBALS:
            return super().find_class(module, name)
        if self.dill_unpickler is None:
            self.dill_unpickler = _dill_unpickler()
        return self.dill_unpickler.find_class(module, name)


def load_headerless(file: Any, options: dict[str, Any], names: set[str]) -> Any:
    unpickler = _Unpickler(file, **options)
    unpickler.names = names
    try:
        if (restriction := in_force.get()) is not None:
            from ._restricted import load_restricted

            return load_restricted(file, restriction, {}, options)
        obj = unpickler.load()
    except LoadError:
        raise
    except (EOFError, pickle.UnpicklingError) as error:
        raise CorruptPayloadError(
            f"the data is neither an anypickle payload nor a whole pickle: {error}"
        ) from error
    if unpickler.dill_unpickler is None:
        return obj
    # dill's load() ends by giving a __main__ instance the class that __main__ has now.
    unpickler.dill_unpickler.loaded = obj
    return unpickler.dill_unpickler.load()


def _dill_unpickler() -> Any:
    """dill's Unpickler, on a pickle that only asks for the attribute `loaded`."""
    try:
        # The backend imports dill without letting it rewrite pickle's tables.
        dill = configure("dill", {})
    except BackendError as error:
        raise UnavailableReaderError(f"the data was written by dill, but {error}") from error
    assert isinstance(dill, PicklerBackend)
    cls = derive(dill.unpickler_class, persistent_load=lambda self, _: self.loaded)
    return cls(io.BytesIO(pickle.NONE + pickle.BINPERSID + pickle.STOP), **dill.unpickler_options)
