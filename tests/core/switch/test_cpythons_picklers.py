"""CPython's own tests of `Pickler` and `Unpickler`. Not every Python ships them."""

import io
import pickle
import unittest

import pytest

import anypickle

pickletester = pytest.importorskip("test.pickletester")
pytestmark = pytest.mark.pickle_backends("auto", "pickle")


class WithOurClasses:
    pickler = pickler_class = anypickle.Pickler
    unpickler = unpickler_class = anypickle.Unpickler

    def dumps(self, obj, proto=None, **options):
        class Persisting(anypickle.Pickler):
            persistent_id = staticmethod(self.persistent_id)

        Persisting(file := io.BytesIO(), proto, **options).dump(obj)
        return file.getvalue()

    def loads(self, data, **options):
        unpickler = anypickle.Unpickler(io.BytesIO(data), **options)
        unpickler.persistent_load = self.persistent_load
        return unpickler.load()


class TestPersistentIds(
    WithOurClasses, pickletester.AbstractPersistentPicklerTests, unittest.TestCase
):
    pass


class TestObjects(
    WithOurClasses, pickletester.AbstractPicklerUnpicklerObjectTests, unittest.TestCase
):
    pass


class TestDispatchTables(
    WithOurClasses, pickletester.AbstractDispatchTableTests, unittest.TestCase
):
    def get_dispatch_table(self):
        return pickle.dispatch_table.copy()


class TestReducerOverride(pickletester.AbstractHookTests, unittest.TestCase):
    class pickler_class(pickletester.AbstractCustomPicklerClass, anypickle.Pickler):
        pass
