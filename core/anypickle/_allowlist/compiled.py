"""Loading under `allow=` with pickle's compiled unpickler, where that is seen to be safe.

That unpickler asks before it finds a global, but changes any object without asking. So the data is
first loaded with inert stand-ins for its classes, which fail if it changes what may be shared.
"""

import collections
import pickle
from collections.abc import Mapping
from typing import Any

from .._private_apis.pickle import has_extension_codes
from .._renames import target_of
from .allow_list import AllowList

#: What `load_compiled` returns for data that is left to the Python unpickler.
UNCLEAR: Any = object()

# Each call of these gives a new object.
_NEW_EACH_TIME = tuple(kind.__new__ for kind in (object, dict, list, set, collections.deque))


class _Unchangeable(type):
    def __setstate__(cls, state: Any) -> None:
        raise TypeError


class _New(metaclass=_Unchangeable):
    """Stands for a class whose instances are the data's own. On the class, these methods fail."""

    def __init__(self, /, *arguments: Any) -> None:
        pass

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def extend(self, items: Any) -> None:
        pass

    append = add = extend


class _Opaque(metaclass=_Unchangeable):
    """Stands for a class whose instance may be one that the program has already."""

    def __init__(self, /, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        raise TypeError


class _Trial(pickle.Unpickler):
    allow_list: AllowList
    has_found_classes = False

    def find_class(self, module: str, name: str) -> Any:
        found: Any = self.allow_list.find(*target_of(module, name))
        if not issubclass(type(found), type):
            raise TypeError
        self.has_found_classes = True
        is_called_as_usual = type(found).__call__ is type.__call__
        is_new = is_called_as_usual and any(found.__new__ is each for each in _NEW_EACH_TIME)
        return _New if is_new else _Opaque


class _Listed(pickle.Unpickler):
    allow_list: AllowList

    def find_class(self, module: str, name: str) -> Any:
        return self.allow_list.find(*target_of(module, name))


def load_compiled(file: Any, allow_list: AllowList, options: Mapping[str, Any]) -> Any:
    """The object, or `UNCLEAR` with the file where it was and none of the data's code run."""
    # It takes extension codes from a cache without asking, and buffers are the caller's objects.
    if has_extension_codes() or options.get("buffers"):
        return UNCLEAR
    start, trial = file.tell(), _Trial(file, **options)
    trial.allow_list = allow_list
    try:
        obj = trial.load()
    except Exception:  # the Python unpickler will say what is wrong, if anything is
        obj = UNCLEAR
    if obj is not UNCLEAR and not trial.has_found_classes:
        return obj
    file.seek(start)
    if obj is UNCLEAR:
        return UNCLEAR
    del obj, trial
    unpickler = _Listed(file, **options)
    unpickler.allow_list = allow_list
    return unpickler.load()
