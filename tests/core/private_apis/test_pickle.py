"""These fail when pickle changes something private that we rely on."""

import copy
import copyreg
import io
import pickle
import re
import threading

import pytest

from anypickle._private_apis import interpreter
from anypickle._private_apis import pickle as api
from tests.samples import Ordinary


class SeesItsCaller:
    def __reduce_ex__(self, protocol):
        frame = interpreter.calling_frame()
        self.module, self.pickler = interpreter.module_of(frame), api.pickler_in(frame)
        self.key = api.identify_dump(frame, self.pickler)
        return int, ()


def test_the_python_pickler_is_self_in_the_calling_frame():
    obj, pickler = SeesItsCaller(), pickle._Pickler(io.BytesIO())
    pickler.dump(obj)
    assert obj.pickler is pickler


def test_the_c_pickler_calls_from_the_instruction_that_started_it():
    one, two, other = SeesItsCaller(), SeesItsCaller(), SeesItsCaller()
    pickle.dumps([one, [two]])
    pickle.dumps(other)
    assert one.key == two.key != other.key


@pytest.mark.parametrize("make_copy", [copy.copy, copy.deepcopy])
def test_copy_calls_from_a_frame_of_its_own(make_copy):
    make_copy(obj := SeesItsCaller())
    assert obj.module == "copy"


def test_the_table_of_python_2_names():
    assert api.python3_name("__builtin__", "xrange") == ("builtins", "range")
    assert api.python3_name("copy_reg", "x") == ("copyreg", "x")


def test_the_registry_of_extension_codes():
    copyreg.add_extension("json", "loads", 241)
    try:
        assert (api.extension_name(241), api.extension_name(242)) == (("json", "loads"), None)
    finally:
        copyreg.remove_extension("json", "loads", 241)


@pytest.mark.parametrize("protocol", [0, 5])
def test_the_python_unpickler_shows_each_object_that_it_changes(protocol):
    changed = set()

    class Watching(api.WatchingUnpickler):
        def before_changing(self, target):
            changed.add(type(target))

    obj = Ordinary(a=[1], b=[1, 2], c={1, 2})
    assert vars(Watching(io.BytesIO(pickle.dumps(obj, protocol))).load()) == vars(obj)
    assert changed == {Ordinary, list, dict} | ({set} if protocol else set())


def test_the_wording_of_its_notes():
    with pytest.raises(TypeError) as caught:
        pickle.dumps([Ordinary(guard=threading.Lock())])
    assert all(map(api.is_own_note, getattr(caught.value, "__notes__", ())))


@pytest.mark.parametrize("data", [pickle.dumps("text")[:-3], b"\xff"])
def test_the_wording_of_damage(data):
    with pytest.raises(pickle.UnpicklingError, match=re.compile(api.SAYS_DAMAGED)):
        pickle.loads(data)
