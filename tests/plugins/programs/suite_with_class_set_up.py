import unittest

import pytest

import anypickle


@pytest.mark.pickle_backends("dill", "pickle,auto")
class TestOld(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.name = anypickle.current_backend().name

    @classmethod
    def tearDownClass(cls):
        assert cls.name == anypickle.current_backend().name

    def test_one(self):
        assert self.name == anypickle.current_backend().name != "auto"

    test_two = test_one


@pytest.mark.pickle_backends("dill")
class TestNew:
    @classmethod
    def setup_class(cls):
        cls.name = anypickle.current_backend().name

    def test_it(self):
        assert self.name == "dill"


def test_afterwards():
    assert anypickle.current_backend().name == "auto"
