"""The built wheel and the example plugin, installed for real."""

import shutil
import sysconfig
import zipfile

import pytest

from tests.support import ROOT, is_installed, needs, pip, python

LIBRARIES = sysconfig.get_path("purelib"), sysconfig.get_path("platlib")


def test_the_wheel_holds_the_two_packages_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    top = {name.partition("/")[0] for name in names if ".dist-info" not in name}
    assert top == {"anypickle", "anypickle_plugins"}
    assert "anypickle/py.typed" in names


@needs("dill", "cloudpickle")
def test_the_first_example_runs_from_the_wheel(wheel, site):
    target = site.folder / "installed"
    pip("install", "--no-deps", "--no-index", "--target", target, wheel)
    site.write(
        "test_first.py",
        f"""
        import anypickle
        assert anypickle.__file__.startswith({str(target)!r})

        with anypickle.backend("dill"):
            data = anypickle.dumps(lambda x: x + 1)
        assert anypickle.loads(data)(1) == 2

        def test_dataset(pickle_backend):
            assert anypickle.loads(anypickle.dumps([1])) == [1]
        """,
    )
    # -S leaves out the .pth file through which a development install reaches the checkout.
    output = python("-S", "-m", "pytest", path=[target, *LIBRARIES], cwd=site.folder)
    assert "4 passed" in output


def test_a_frozen_application_is_pointed_to_register(site):
    for package in "core/anypickle", "plugins/anypickle_plugins":
        shutil.copytree(ROOT / package, site.folder / package.partition("/")[2])
    for library in "pluggy", "xxhash":
        shutil.copytree(__import__(library).__path__[0], site.folder / library)
    script = site.write(
        "app.py",
        """
        import anypickle
        for use in anypickle.available_backends, lambda: anypickle.dumps(1):
            try:
                use()
            except anypickle.UnavailableBackendError as error:
                print(error)
        import anypickle_plugins.auto
        anypickle.register(anypickle_plugins.auto)
        print(anypickle.loads(anypickle.dumps("works")), anypickle.available_backends())
        """,
    )
    *errors, last = python("-S", script).splitlines()
    assert len(errors) == 2
    assert all(
        "metadata" in e and "anypickle.register(anypickle_plugins.auto)" in e for e in errors
    )
    assert last == "works ['auto']"


@needs("jsonpickle")
def test_the_example_plugin_works_through_its_entry_point(site):
    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", site.folder
    pip("install", *options, ROOT / "examples/jsonpickle_plugin")
    site.run("""
        import json, sys, anypickle
        from tests.samples import Holder
        assert "jsonpickle" in anypickle.available_backends() and "jsonpickle" not in sys.modules
        with anypickle.backend("jsonpickle", indent=2):
            data = anypickle.dumps(Holder(sizes={1: (2, 3)}))
        assert json.loads(data[data.index(b'{\\n  "'):])
        open("payload", "wb").write(data)
    """)
    site.run("""
        import anypickle
        assert anypickle.load(open("payload", "rb")).sizes == {1: (2, 3)}
    """)
    shutil.copy(ROOT / "examples/jsonpickle_plugin/test_contract.py", site.folder)
    assert "9 passed" in python("-m", "pytest", path=[site.folder], cwd=site.folder)


@pytest.mark.parametrize("with_dill", [pytest.param(True, marks=needs("dill")), False])
def test_the_quickstart(site, with_dill):
    if not with_dill:
        site.write("sitecustomize.py", "import sys; sys.modules['dill'] = None")
    output = python(ROOT / "examples/quickstart.py", path=[site.folder])
    assert ("dill wrote a closure" if with_dill else "dill is not installed") in output
    assert "pickle refuses a closure" in output
    assert ("Dataset: 42, token None" in output) == is_installed("cloudpickle")


def test_without_posix_calls_and_without_torch(site):
    site.run("""
        import mmap, os, sys
        sys.modules["fcntl"] = sys.modules["torch"] = None
        del os.fchown, os.fchmod, os.preadv, mmap.MAP_PRIVATE
        vars(os).pop("posix_fadvise", None)
        from anypickle import checkpoint
        for _ in range(2):
            checkpoint.save(bytes(20_000_000), "state")
        assert checkpoint.load("state") == bytes(20_000_000)
        for module in "anypickle.pipes.torch", "anypickle.workers.torch":
            with raises(ImportError, "pip install torch"):
                __import__(module)
    """)
