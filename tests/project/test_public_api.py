"""A released program keeps working.

The two lists beside this file follow the code, so that a change to them shows in a review.
Those in tests/stored/api are what was released, and are never written again.
"""

import hashlib
import re
import threading
from pathlib import Path

import pytest

import anypickle
from anypickle import pipes
from tests.project import public_api
from tests.support import ROOT, STORED, needs

RELEASES = {"627dd07.txt": "c25cc89e50c71d1b", "9acc9a0.txt": "7c438c2333bfe5cf"}


def released():
    """Return the released lines, without the names for which CHANGELOG.md has an upgrade step."""
    gone = set(re.findall(r"^\| `([\w.]+)` \|", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M))
    lines = (line for name in RELEASES for line in (STORED / "api" / name).read_text().splitlines())
    return [line for line in lines if public_api.name_in(line).split(".", 1)[1] not in gone]


def pinned(name):
    return Path(__file__).with_name(name).read_text("utf-8").splitlines()


def test_the_released_lists_are_as_they_were():
    files = (STORED / "api").iterdir()
    assert {f.name: hashlib.sha256(f.read_bytes()).hexdigest()[:16] for f in files} == RELEASES


def test_no_released_name_or_parameter_is_gone():
    present = [*public_api.public_lines(public_api.MODULES), *public_api.permanent_lines()]
    # test_those_that_need_torch holds these to the code.
    present += (line for line in pinned("public_api.txt") if ".torch." in line)
    assert public_api.breaks(released(), present) == []


@pytest.mark.parametrize(
    ("old", "new", "is_a_break"),
    [
        ("m.f(a, b=1)", "m.f(a, b=1, *more, c=None, **options)", False),
        ("m.E: LoadError", "m.E: LoadError, EOFError", False),
        ("m.f(a)", "m.g(a)", True),
        ("m.f(a)", "m.f", True),
        ("m.f(a, b=1)", "m.f(a)", True),
        ("m.f(a, b=1)", "m.f(a, b=2)", True),
        ("m.f(a, b=1)", "m.f(a, *, b=1)", True),
        ("m.f(a, b)", "m.f(b, a)", True),
        ("m.f(a)", "m.f(a, /)", True),
        ("m.f(a)", "m.f(a, *, b)", True),
        ("m.f(**options)", "m.f()", True),
        ("m.E: LoadError", "m.E: Exception", True),
    ],
)
def test_what_counts_as_a_break(old, new, is_a_break):
    assert public_api.breaks([old], [new]) == [old] * is_a_break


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
