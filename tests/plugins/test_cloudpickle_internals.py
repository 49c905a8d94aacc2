"""These fail when a release of cloudpickle changes a private name that we rely on."""

import importlib
import io
import pickle
import re
import types

import pytest

from tests.samples import Ordinary, report_and_count
from tests.support import ROOT

cloudpickle = pytest.importorskip("cloudpickle")
internals = importlib.import_module("anypickle_plugins._cloudpickle_internals")


def test_the_code_reducer_gives_the_arguments_of_code_type():
    code = report_and_count.__code__
    constructor, arguments = internals.REDUCERS[types.CodeType](code)
    assert constructor is types.CodeType
    assert constructor(*arguments) == code


def test_tracking_is_shared_with_cloudpickle():
    class Local:
        pass

    key = internals.tracking_id(Local)
    assert key.encode() in cloudpickle.dumps(Local)
    assert internals.tracked(key) is internals.track(key, Ordinary) is Local
    assert internals.tracked("unknown") is None


def test_interpreter_types():
    constructor, arguments = internals.reduce_interpreter_type(types.FunctionType)
    assert constructor(*arguments) is types.FunctionType
    assert internals.reduce_interpreter_type(type({}.keys())) is NotImplemented


def test_importable_definitions_can_be_forced_by_value():
    class Forcing(cloudpickle.Pickler):
        def reducer_override(self, obj):
            if obj is report_and_count:
                return internals.function_by_value(self, obj)
            return super().reducer_override(obj)

    file = io.BytesIO()
    Forcing(file).dump(report_and_count)
    assert pickle.loads(file.getvalue()) is not report_and_count
    assert "__init__" in internals.class_by_value(Ordinary)[2][0]


def test_no_other_file_uses_private_names():
    uses = re.compile(
        r"cloudpickle(\.\w+)*\._[a-z]|cloudpickle\.cloudpickle|from cloudpickle", re.I
    )
    files = [*ROOT.glob("core/**/*.py"), *ROOT.glob("plugins/**/*.py")]
    assert [f.name for f in files if uses.search(f.read_text())] == ["_cloudpickle_internals.py"]


def test_the_lock_that_a_forked_child_replaces():
    names = cloudpickle.cloudpickle._get_or_create_tracker_id.__code__.co_names
    assert "_DYNAMIC_CLASS_TRACKER_LOCK" in names
