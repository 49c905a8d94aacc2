import json
import os
import sys

import pytest

from anypickle.introspection import attributes, mentions, origin, pickling_methods, variables_of
from tests import samples

RATE = 2


def test_attributes_are_read_past_the_objects_own_code():
    class Both:
        __slots__ = ("__dict__", "__private", "empty")

        def __init__(self):
            self.__private, self.other = 1, 2

        def __getattribute__(self, name):
            raise AssertionError

    assert attributes(Both()) == {"other": 2, "_Both__private": 1}
    assert attributes(1) == {}


def test_pickling_methods_leave_out_the_standard_librarys_and_anypickles():
    class Own(samples.Holder, dict):
        def __getstate__(self):
            return {}

    assert [(each.owner, each.name) for each in pickling_methods(Own)] == [(Own, "__getstate__")]
    assert pickling_methods(samples.Holder) == pickling_methods(json.JSONDecodeError) == []


def test_origins():
    modules = ["__main__", json, "sys", "os.path", pytest, vars(pytest), samples]
    expected = ["main", "stdlib", "stdlib", "stdlib", "installed", "installed", "local"]
    assert list(map(origin, modules)) == expected


def test_an_origin_goes_by_what_a_distribution_lists_and_not_by_a_name(site):
    site.write("mailbox.py", "")
    site.write("site-packages/copied.py", "")
    site.write("target/listed.py", "")
    site.write("target/listed-1.dist-info/RECORD", "listed.py,,")
    code = """
        import copied, listed, mailbox
        from anypickle.introspection import origin
        print(*map(origin, [copied, listed, mailbox]))
    """
    folders = [site.folder / "site-packages", site.folder / "target"]
    assert site.run(code, path=folders) == "local installed local"


def test_each_kind_of_variable_is_found_and_can_be_assigned(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "RATE", 2)
    monkeypatch.setattr(samples, "scale", 5, raising=False)
    offset = 1

    def function(default=3):
        return [offset, default, RATE, function.tag, samples.scale]

    function.tag = 4
    numbers = [each for each in variables_of(function) if type(each.value) is int]
    assert [each[:3] for each in numbers] == [
        ("closure", "offset", 1),
        ("default", "default", 3),
        ("global", "RATE", 2),
        ("attribute", "tag", 4),
        ("module attribute", "samples.scale", 5),
    ]
    for each in numbers:
        each.assign(-each.value)
    assert function() == [-1, -3, -2, -4, -5]


def test_mentions_tell_globals_from_attributes_and_reach_into_nested_code():
    def function():
        from os import path as paths

        return [os.sep + paths.extsep for _ in range(RATE)]

    found = mentions(function.__code__)
    assert (set(found.globals), {"sep", "extsep"} <= found.attributes) == (
        {"os", "range", "RATE"},
        True,
    )
    assert [(each.module, each.path) for each in found.imports] == [("os", ("path",))]
