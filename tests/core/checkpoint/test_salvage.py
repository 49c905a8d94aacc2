"""What can be had of a file whose classes are gone."""

import fractions
import importlib
import io
import os
import pickle
import sys
import types

import pytest

import anypickle
from anypickle import checkpoint
from anypickle.checkpoint import Placeholder
from tests.interpreters import IN_FORMAT_1
from tests.stored_samples import VERSION
from tests.support import STORED, needs, program


@pytest.fixture
def gone(importable):
    return importable("gone", program("gone_classes"))


def remove_gone():
    os.unlink(sys.modules.pop("gone").__file__)
    importlib.invalidate_caches()


def saved(obj, path, dump=checkpoint.save):
    with open(path, "wb") as file:
        dump(obj, file)
    remove_gone()
    return path


@pytest.mark.parametrize("dump", [checkpoint.save, anypickle.dump, pickle.dump])
def test_each_missing_object_keeps_its_name_arguments_and_state(gone, path, dump):
    objects = gone.make()
    if dump is pickle.dump:
        del objects["keyed"], objects["error"]  # which pickle cannot load at the best of times
    x, missing = checkpoint.salvage(saved(objects, path, dump))
    model = x["model"]
    assert (x["step"], model.name, model.args) == (7, "gone.Model", ())
    assert model.state == {"weights": [1.0, 2.0], "name": "own", "me": model}
    assert x["again"] is model
    assert (x["frozen"].state, x["slotted"].state[1]) == (["f"], {"name": "slot"})
    assert (x["config"].items, x["steps"].items) == ([("rate", 0.1)], [1, 2])
    assert (x["pair"].args, x["mode"].name, x["class"].name) == ((1, 2), "gone.Mode", "gone.Model")
    assert (x["partial"].func.name, x["table"]["a"]) == ("gone.schedule", 1)
    names = {"Model", "Frozen", "Slotted", "Config", "Steps", "Pair", "Mode", "schedule"}
    if dump is not pickle.dump:
        assert (x["error"].name, x["error"].state["code"]) == ("gone.Failure", 3)
        assert x["keyed"].state == {"peers": {x["keyed"]}}
        names |= {"Failure", "Keyed"}
    assert sorted(missing) == sorted(f"gone.{name}" for name in names)
    with pytest.raises(anypickle.LoadError, match="salvage"):
        checkpoint.load(path)


@pytest.mark.parametrize("protocol", range(6))
def test_plain_pickles_of_every_protocol(gone, path, protocol):
    data = pickle.dumps([gone.Model(a=1)], protocol)
    remove_gone()
    (model,), missing = checkpoint.salvage(io.BytesIO(data))
    assert (model.name, model.state, missing) == ("gone.Model", {"a": 1}, ["gone.Model"])


def test_a_whole_file_has_nothing_missing_and_a_damaged_one_raises(path):
    checkpoint.save({"a": [1]}, path)
    assert checkpoint.salvage(path) == ({"a": [1]}, [])
    for data in path.read_bytes()[:-1], pickle.dumps(list(range(99)))[:-9]:
        with pytest.raises(anypickle.CorruptPayloadError):
            checkpoint.salvage(io.BytesIO(data))


def test_a_placeholder_is_inert_and_can_be_saved(gone, path):
    (model, config), _ = checkpoint.salvage(saved([gone.Model(a=1), gone.Config(b=2)], path))
    with pytest.raises(anypickle.LoadError, match=r"gone\.Model .* No module named 'gone'"):
        model()
    with pytest.raises(AttributeError):
        model.a  # noqa: B018
    checkpoint.save([model, config], path)
    model, config = checkpoint.load(path)
    assert (type(model), model.state, config.items) == (Placeholder, {"a": 1}, [("b", 2)])


class Strict:
    def __setstate__(self, state):
        self.size = len(state["model"].weights)


def test_an_object_that_cannot_take_a_placeholder_becomes_one(gone, path):
    strict = Strict()
    strict.model = gone.Model(weights=[1])
    (first, second), missing = checkpoint.salvage(saved([strict, strict], path))
    assert first is second
    assert (first.state["model"].state, first.reason[:14]) == ({"weights": [1]}, "AttributeError")
    assert missing == ["gone.Model", f"{__name__}.Strict"]


def test_with_rename(gone, path):
    path = saved([gone.Model(a=1), gone.Config()], path)
    (model, _), missing = checkpoint.salvage(path, rename={"gone.Model": types.SimpleNamespace})
    assert (model.a, missing) == (1, ["gone.Config"])


@needs("numpy")
def test_arrays_come_back_also_from_a_missing_subclass(gone, path):
    import numpy

    gone.Image = type("Image", (numpy.ndarray,), {"__module__": "gone"})
    large = numpy.arange(100_000.0)
    (model, image), missing = checkpoint.salvage(
        saved([gone.Model(w=large), numpy.arange(3).view(gone.Image)], path), mmap=True
    )
    assert numpy.array_equal(model.state["w"], large)
    assert (image.name, image.state[-1]) == ("gone.Image", numpy.arange(3).tobytes())
    assert missing == ["gone.Model", "gone.Image"]


@pytest.mark.engines
@needs("torch")
def test_the_weights_of_a_missing_network(gone, path):
    import torch

    gone.Net = type("Net", (torch.nn.Module,), {"__module__": "gone"})
    net = gone.Net()
    net.layer = torch.nn.Linear(300, 300)
    salvaged, missing = checkpoint.salvage(saved(net, path))
    assert torch.equal(salvaged.state["_modules"]["layer"].weight, net.layer.weight)
    assert missing == ["gone.Net"]


@needs("cloudpickle")
@pytest.mark.parametrize("version", [each for each in IN_FORMAT_1 if each != VERSION])
def test_another_pythons_bytecode_is_left_alone(version):
    _, missing = checkpoint.salvage(STORED / "format1" / f"code-{version}.payload")
    assert missing[0] == f"<bytecode of Python {version}>"


class Key:
    def __hash__(self):
        return hash(self.model.weights)


def test_a_key_whose_hash_needs_a_missing_part(gone, path):
    key = Key()
    key.model = gone.Model(weights=1)
    (table, members, step), _ = checkpoint.salvage(saved([{key: 1}, frozenset([key]), 7], path))
    assert [each.state["model"].state for each in (*table, *members)] == [{"weights": 1}] * 2
    assert (list(table.values()), step) == ([1], 7)


class Calls:
    def __init__(self, *reduced):
        self._reduced = reduced

    def __reduce__(self):
        return self._reduced


@pytest.mark.filterwarnings("ignore:.*holds bytecode")
@pytest.mark.parametrize("way", ["checkpoint", "pickle"])
def test_what_allow_does_not_list_is_a_placeholder(tmp_path, way):
    trap, path = tmp_path / "made", tmp_path / "file"
    obj = {
        "listed": fractions.Fraction(1, 2),
        "call": Calls(os.mkdir, (str(trap),)),
        "through a helper": Calls(getattr, (fractions.Fraction, "__init__")),
        "kept helper": getattr,
        "exception": KeyError("k"),
    }
    checkpoint.save(obj, path) if way == "checkpoint" else path.write_bytes(pickle.dumps(obj))
    found, missing = checkpoint.salvage(path, allow=[fractions.Fraction])
    assert (found.pop("listed"), trap.exists()) == (0.5, False)
    assert set(map(type, found.values())) == {checkpoint.Placeholder}
    assert set(missing) == {f"{os.name}.mkdir", "builtins.getattr", "builtins.KeyError"}
    assert (found["call"].args, found["exception"].args) == ((str(trap),), ("k",))


@needs("cloudpickle")
@pytest.mark.filterwarnings("ignore:.*holds bytecode")
@pytest.mark.parametrize("code", ["source", "bytecode"])
def test_code_by_value_is_a_placeholder_under_allow(tmp_path, code):
    class Local:
        def __setstate__(self, state):
            pytest.fail("it ran")

    (local := Local()).weights = [1]
    checkpoint.save([local, 2], path := tmp_path / "file", backend=f"auto({code=!s})")
    (local, two), missing = checkpoint.salvage(path, allow=())
    assert (local.state, two, bool(missing)) == ({"weights": [1]}, 2, True)


def test_data_cannot_change_a_listed_class():
    data = b"cfractions\nFraction\n(N}Vx\nI1\nstb."
    with pytest.raises(anypickle.ForbiddenError, match="tries to change"):
        checkpoint.salvage(io.BytesIO(data), allow=[fractions.Fraction])


def test_a_nested_name_is_found():
    data = pickle.dumps(fractions.Fraction.limit_denominator)
    assert checkpoint.salvage(io.BytesIO(data)) == (fractions.Fraction.limit_denominator, [])
