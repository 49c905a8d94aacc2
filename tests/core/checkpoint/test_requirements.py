"""A checkpoint says which distributions it needs, and an error which of them differ."""

import json
import shutil

import pytest

from anypickle import checkpoint
from tests.support import STORED, needs, python

START = "import anypickle\nfrom anypickle import checkpoint\n"


def install(site, version, source):
    for old in site.folder.glob("site-packages/*.dist-info"):
        shutil.rmtree(old)
    info = f"site-packages/fancy_learn-{version}.dist-info"
    site.write(f"{info}/METADATA", f"Name: fancy-learn\nVersion: {version}\n")
    site.write(f"{info}/RECORD", "flearn.py,,\n")
    return [site.write("site-packages/flearn.py", source).parent]


@needs("cloudpickle")
@pytest.mark.parametrize(
    "obj",
    [
        "__import__('flearn').Model()",
        "__import__('flearn').fit",
        "(lambda module: lambda: module.fit())(__import__('flearn'))",
        "later",
    ],
)
def test_what_the_object_and_its_code_need(site, obj):
    path = install(site, "3.7.2", "class Model: pass\ndef fit(): pass")
    site.write("tools.py", "")
    code = "import tools\ndef later():\n  import flearn\n"
    site.run(f"{START}{code}checkpoint.save([{obj}, lambda: tools], 'saved')", path=path)
    assert checkpoint.requirements(site.folder / "saved") == {"fancy-learn": "3.7.2"}
    inspect = "-m", "anypickle", "inspect", site.folder / "saved"
    assert {"flearn", "tools"} <= set(json.loads(python(*inspect, "--json"))["modules"])
    assert "fancy-learn 3.7.2" in python(*inspect)


def test_an_error_names_the_library_that_is_missing_or_has_changed(site):
    path = install(site, "3.7.2", "class Model: pass")
    site.run(START + "import flearn; checkpoint.save(flearn.Model(), 'saved')", path=path)
    load = (
        START + "try: checkpoint.load('saved')\nexcept anypickle.LoadError as error: print(error)"
    )
    missing = site.run(load)
    assert "fancy-learn 3.7.2, which is not installed" in missing
    assert "rename=" not in missing
    assert site.run(load, path=install(site, "4.0", "class Model: pass")) == ""
    changed = site.run(load, path=install(site, "4.0", "class Net: pass"))
    assert "fancy-learn 3.7.2, and this process has fancy-learn 4.0" in changed


def test_plain_data_needs_nothing(tmp_path, caplog):
    checkpoint.save({"a": [range(3), json.dumps]}, tmp_path / "file")
    assert (checkpoint.requirements(tmp_path / "file"), caplog.text) == ({}, "")


def test_a_file_without_the_record_says_so(caplog):
    assert checkpoint.requirements(STORED / "format1/arrays.ckpt") == {}
    assert "does not record" in caplog.text
