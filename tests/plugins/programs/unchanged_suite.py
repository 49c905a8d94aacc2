import unittest

import pytest

import anypickle


@pytest.mark.parametrize("n", [1])
def test_function(n):
    anypickle.dumps(lambda: n)


class TestOld(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.ready = True

    def test_method(self):
        assert self.ready
        anypickle.dumps(lambda: 1)


@pytest.mark.xfail(strict=True)
class TestMarked(unittest.TestCase):
    def test_method(self):
        raise KeyError
