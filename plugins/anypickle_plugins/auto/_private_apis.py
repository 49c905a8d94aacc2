"""`auto`'s uses of what CPython does not promise to keep.

tests/plugins/auto/test_private_apis.py has a test for each, which fails by name when it changes.
"""

import abc
import gc
import linecache
import re
from types import CodeType, FunctionType
from typing import Any

#: What `abc` keeps in a class, and makes anew for a new one.
ABC_DATA = "_abc_impl"
#: The caches of `functools.singledispatchmethod`, and in the closure of `singledispatch`.
METHOD_CACHE, DISPATCH_CACHE = "_method_cache", "dispatch_cache"


def is_about_main(error: Exception) -> bool:
    """Whether pickle missed a name in `__main__`. Its errors have no field that says so."""
    return re.search(r"module (named )?'__(mp_)?main__'", str(error)) is not None


def initialize_abc(cls: abc.ABCMeta) -> None:
    """What `ABCMeta.__new__` does after `type.__new__`."""
    abc._abc_init(cls)  # type: ignore[attr-defined]


def virtual_subclasses(cls: type) -> list[type]:
    """Those that were passed to `register`."""
    if not issubclass(type(cls), abc.ABCMeta) or ABC_DATA not in vars(cls):
        return []
    references = abc._get_dump(cls)[0]  # type: ignore[attr-defined]
    return [subclass for reference in references if (subclass := reference()) is not None]


def held_by(obj: Any) -> list[Any]:
    """What a compiled wrapper, view or iterator holds and does not show."""
    return [part for part in gc.get_referents(obj) if part is not type(obj)]


def lines_typed_for(code: CodeType) -> list[str]:
    """From Python 3.13, the REPL keeps its input by code object, with no public way to it."""
    getter = getattr(linecache, "_getlines_from_code", None)
    return getter(code) if getter and code.co_filename != "<string>" else []


def lazy_functions_of(construct: Any) -> list[FunctionType]:
    """The functions that give a `type` statement's value, or a parameter's bound or default."""
    return [part for part in held_by(construct) if type(part) is FunctionType]
