"""CPython's own tests of pickle, with `auto` as the pickler. Not every Python ships them."""

import pickle
import unittest

import pytest

import anypickle
from tests.support import is_installed

pickletester = pytest.importorskip("test.pickletester")
#: These end by expecting a bare `staticmethod` or `classmethod` to be refused.
WITH_DESCRIPTORS = ("test_c_methods", "test_py_methods")


class TestValues(pickletester.AbstractPickleTests, unittest.TestCase):
    # This one needs a Pickler, and the others want an error for what `auto` can write.
    test_framed_write_sizes_with_delayed_writer = None
    test_bad_getattr = test_local_lookup_error = None

    def assertRaises(self, kind, *call):
        if call and kind is TypeError and self._testMethodName in WITH_DESCRIPTORS:
            if not is_installed("cloudpickle"):
                self.skipTest("needs cloudpickle")
            descriptor = call[1]
            assert type(self.loads(self.dumps(descriptor))) is type(descriptor)
            return None
        return super().assertRaises(kind, *call)  # noqa: PT027

    def dumps(self, obj, proto=None, *, buffer_callback=None, fix_imports=True):
        try:
            payload = anypickle.dumps(obj, proto, backend="auto", buffer_callback=buffer_callback)
        except anypickle.DumpError as error:
            raise error.__cause__ from None  # the suite expects pickle's own classes
        return payload[45 + len("auto") :]

    def loads(self, data, **options):
        return pickle.loads(data, **options)
