"""Fixtures of the whole suite. The helpers behind them are in tests/support.py."""

import gc
import importlib
import os
import sys

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests import support  # noqa: E402

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The suite states its own choices. A developer's must not reach it.
os.environ.pop("ANYPICKLE_BACKEND", None)


def pytest_collection_finish():
    gc.freeze()  # or each of the tests' collections would go over all the imported libraries


@pytest.fixture
def site(tmp_path):
    """A folder to put modules and distributions in, and run fresh interpreters on."""
    return support.Site(tmp_path)


@pytest.fixture
def importable(site, monkeypatch):
    """A function that writes a module, and imports it anew for the rest of the test."""
    monkeypatch.syspath_prepend(site.folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def make(name, text, is_package=False):
        site.write(name.replace(".", "/") + ("/__init__.py" if is_package else ".py"), text)
        monkeypatch.setitem(sys.modules, name, None)  # so that it is gone after the test
        del sys.modules[name]
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return make


@pytest.fixture
def capable_backend(pickle_backend):
    """`pickle_backend`, for tests under `by_value_backends`. `auto` needs cloudpickle for them."""
    if pickle_backend.name == "auto" and not support.is_installed("cloudpickle"):
        pytest.skip("needs cloudpickle")
    return pickle_backend


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The project, built."""
    folder = tmp_path_factory.mktemp("wheel")
    support.pip("wheel", "--no-deps", "--no-build-isolation", "-w", folder, support.ROOT)
    return next(folder.glob("*.whl"))
