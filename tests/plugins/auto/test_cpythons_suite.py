"""CPython's own tests of pickle, with `auto` as the pickler. Not every Python ships them."""

import pickle
import unittest

import pytest

import anypickle
from tests.support import is_installed

pickletester = pytest.importorskip("test.pickletester")
#: These end by expecting a bare `staticmethod` or `classmethod` to be refused.
WITH_DESCRIPTORS = ("test_c_methods", "test_py_methods")


class WithPicklesErrors(anypickle.Pickler):
    def dump(self, obj):
        try:
            super().dump(obj)
        except anypickle.DumpError as error:
            raise error.__cause__ from None


class TestValues(pickletester.AbstractPickleTests, unittest.TestCase):
    pickler = WithPicklesErrors
    # These want an error for what `auto` can write.
    test_bad_getattr = test_local_lookup_error = None

    def assertRaises(self, kind, *call):
        if call and kind is TypeError and self._testMethodName in WITH_DESCRIPTORS:
            if not is_installed("cloudpickle"):
                self.skipTest("needs cloudpickle")
            descriptor = call[1]
            assert type(self.loads(self.dumps(descriptor))) is type(descriptor)
            return None
        return super().assertRaises(kind, *call)  # noqa: PT027

    def dumps(self, obj, proto=None, **options):
        try:
            payload = anypickle.dumps(obj, proto, backend="auto", **options)
        except anypickle.DumpError as error:
            raise error.__cause__ from None  # the suite expects pickle's own classes
        return payload[45 + len("auto") :]

    def loads(self, data, **options):
        return pickle.loads(data, **options)
