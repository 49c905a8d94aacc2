"""A released program keeps working. So lines may be added to the two lists, and none removed."""

import pickle
import threading
from pathlib import Path

import pytest

import anypickle
from anypickle import pipes
from anypickle.checkpoint._examine import facts_about
from tests import stored_samples
from tests.project import public_api
from tests.samples import Holder
from tests.support import needs


def pinned(name):
    return Path(__file__).with_name(name).read_text("utf-8").splitlines()


def test_the_public_names_and_signatures():
    expected = [line for line in pinned("public_api.txt") if ".torch." not in line]
    assert list(public_api.public_lines(public_api.MODULES)) == expected


@pytest.mark.engines
@needs("torch")
def test_those_that_need_torch():
    expected = [line for line in pinned("public_api.txt") if ".torch." in line]
    assert list(public_api.public_lines(public_api.TORCH_MODULES)) == expected


def test_the_attributes_of_what_functions_return():
    report = anypickle.explain([threading.Lock(), bytes(5000)])
    with pipes.profile(pipes.source([])) as rows:
        pass
    for obj, names in [
        (report, "backend by_value largest ok problems size"),
        (report.problems[0], "other_backends path reason way_out"),
        (report.largest[0], "path size"),
        (rows[0], "items seconds stage"),
        (pipes.traverse(pipes.source([])), "inputs pipe"),
    ]:
        assert [name for name in names.split() if not hasattr(obj, name)] == []


def test_the_names_that_stored_data_may_refer_to():
    assert list(public_api.permanent_lines()) == pinned("permanent_names.txt")


@needs("cloudpickle")
def test_stored_data_refers_to_no_other_name_of_ours(tmp_path, pickle_backend):
    public = pinned("permanent_names.txt") + pinned("public_api.txt")
    known = {line.partition("(")[0].partition(":")[0] for line in public}
    samples = [stored_samples.plain_data(), stored_samples.running_pipe(), anypickle.DumpError()]
    if pickle_backend.name == "auto":
        samples += stored_samples.repaired_data(), stored_samples.code()
    path = tmp_path / "data"
    for dumps, obj in (anypickle.dumps, samples), (pickle.dumps, Holder(f=samples[-1:])):
        path.write_bytes(dumps(obj))
        ours = {name for name in facts_about(path)["globals"] if name.startswith("anypickle")}
        assert ours or dumps is pickle.dumps
        assert ours - known == set()
