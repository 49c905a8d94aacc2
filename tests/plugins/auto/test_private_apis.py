"""These fail when CPython changes something private that `auto` relies on."""

import abc
import functools
import itertools
import pickle
import sys
import types
import weakref

import pytest

from anypickle.introspection import virtual_subclasses
from anypickle_plugins.auto import _private_apis as api


@pytest.mark.parametrize("module", ["__main__", "__mp_main__", "json"])
def test_pickles_wording_for_a_missing_name(module):
    with pytest.raises((AttributeError, ImportError)) as caught:
        pickle.loads(f"c{module}\nno_such_name\n.".encode())
    assert api.is_about_main(caught.value) == (module != "json")


def test_abcs_own_data():
    cls = type.__new__(abc.ABCMeta, "Made", (), {})
    api.initialize_abc(cls)
    cls.register(bytes)
    assert api.ABC_DATA in vars(cls)
    assert virtual_subclasses(cls) == [bytes]


def test_the_caches_of_singledispatch():
    function = functools.singledispatch(lambda obj: None)
    position = function.dispatch.__code__.co_freevars.index(api.DISPATCH_CACHE)
    assert type(function.dispatch.__closure__[position].cell_contents) is weakref.WeakKeyDictionary
    fields = vars(functools.singledispatchmethod(lambda self, obj: None))
    assert fields.keys() <= {"func", "dispatcher", api.METHOD_CACHE}


def test_what_compiled_wrappers_hold():
    mapping = {1: 2}
    for holder in mapping.keys(), types.MappingProxyType(mapping), itertools.repeat(mapping):
        assert api.held_by(holder) == [mapping]
    assert api.held_by(functools.cmp_to_key(max)(mapping)) == [max, mapping]
    assert api.held_by(itertools.count(0.5, 2)) == [0.5, 2]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="needs the type statement")
def test_the_function_behind_a_lazy_value():
    exec("type Alias = int", scope := {})
    (function,) = api.lazy_functions_of(scope["Alias"])
    assert function(*[1] * function.__code__.co_argcount) is int
