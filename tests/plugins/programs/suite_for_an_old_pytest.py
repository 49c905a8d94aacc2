import unittest

import pytest

import anypickle


def test_the_plugin_is_loaded(pytestconfig):
    assert pytest.__version__.startswith("6.2")
    assert pytestconfig.pluginmanager.has_plugin("anypickle")


class TestUnrelated(unittest.TestCase):
    def test_method(self):
        assert anypickle.current_backend().name == "auto"


@pytest.mark.pickle_backends("pickle")
def test_the_fixture(pickle_backend):
    assert anypickle.current_backend().name == "pickle"
