"""`rename=`, and the error that tells what to write there."""

import collections
import importlib
import io
import pickle
import shutil
import sys
import types

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import by_value_backends, needs, plugin_source

OLD = """
    MISSING = object()
    class Model:
        class Part: pass
    class Optimizer: pass
    def scale(x): return 2 * x
"""


class Model:
    class Part:
        pass


class Optimizer:
    pass


def scale(x):
    return 3 * x


MISSING = object()
HERE = __name__


@pytest.fixture
def old(importable):
    """The module `lab.old`. Calling `gone()` removes it."""
    package, module = importable("lab", "", is_package=True), importable("lab.old", OLD)

    def gone():
        del sys.modules["lab"], sys.modules["lab.old"]
        shutil.rmtree(package.__path__[0])
        importlib.invalidate_caches()

    module.gone = gone
    return module


def kinds(objects):
    return [type(each) for each in objects]


@pytest.mark.parametrize(
    "rename",
    [
        {"lab.old": HERE},
        {"lab.old": sys.modules[HERE]},
        {"lab.old.Model": Model, "lab.old:Optimizer": f"{HERE}:Optimizer"},
        {"lab": "nowhere", "lab.old.Model": f"{HERE}.Model", "lab.old.Optimizer": Optimizer},
        {"lab.old": types.SimpleNamespace(Model=Model, Optimizer=Optimizer)},
    ],
)
@pytest.mark.parametrize("writer", ["auto", "pickle", "plain", "plain 0", "checkpoint"])
@pytest.mark.parametrize("allow", [None, [Model, Model.Part, Optimizer]])
def test_every_spelling_with_every_reader(old, rename, writer, allow):
    objects, file = [old.Model(), old.Model.Part(), old.Optimizer()], io.BytesIO()
    if writer == "checkpoint":
        checkpoint.save(objects, file)
    elif writer.startswith("plain"):
        pickle.dump(objects, file, 0 if "0" in writer else 5)
    else:
        anypickle.dump(objects, file, backend=writer)
    old.gone()
    data, options = file.getvalue(), {"rename": rename, "allow": allow}
    loaded = [checkpoint.load(io.BytesIO(data), **options)]
    if writer != "checkpoint":
        loaded += anypickle.loads(data, **options), anypickle.load(io.BytesIO(data), **options)
    assert all(kinds(each) == [Model, Model.Part, Optimizer] for each in loaded)


def test_a_scripts_classes_move_to_a_module(site):
    site.run_script("""
        from anypickle import checkpoint
        class Net: pass
        checkpoint.Checkpoints("run").save([Net()], 1)
    """)
    site.write("train.py", "class Net: pass")
    site.run("""
        import train, anypickle.checkpoint as checkpoint
        with raises(Exception, "Missing here: __main__.Net", "rename={'__main__': 'train'}"):
            checkpoint.Checkpoints("run").load_latest()
        (net,), _ = checkpoint.Checkpoints("run").load_latest(rename={"__main__": "train"})
        assert type(net) is train.Net
    """)


def test_a_package_moves_with_its_submodules_and_a_new_name_is_final():
    data = b"ccollections.abc\nOrderedDict\n."
    assert (
        anypickle.loads(data, rename={"collections.abc": "collections"}) is collections.OrderedDict
    )
    assert (
        anypickle.loads(b"cold.abc\nSet\n.", rename={"old": "collections"}) is collections.abc.Set
    )
    swap = {f"{HERE}.Model": f"{HERE}.Optimizer", f"{HERE}.Optimizer": f"{HERE}.Model"}
    swapped = anypickle.loads(pickle.dumps([Model(), Optimizer()]), rename=swap)
    assert kinds(swapped) == [Optimizer, Model]


def test_only_whole_words_match(old):
    assert (
        type(anypickle.loads(pickle.dumps(old.Model()), rename={"lab.ol": "x", "la": "y"}))
        is old.Model
    )


@by_value_backends
def test_a_module_that_a_function_uses(old, capable_backend):
    data = anypickle.dumps(lambda module=old: module.scale(1))
    if capable_backend.name == "dill":  # which writes a module without a file by value
        data = anypickle.dumps(lambda function=old.scale: function(1))
    old.gone()
    assert anypickle.loads(data, rename={"lab.old": HERE})() == 3


@pytest.mark.parametrize("allow", [None, [f"{HERE}.MISSING"]])
def test_a_marker(old, allow):
    data = anypickle.dumps([old.MISSING], backend="auto")
    old.gone()
    assert anypickle.loads(data, rename={"lab.old": HERE}, allow=allow)[0] is MISSING


@needs("cloudpickle")
def test_it_reaches_what_a_serializable_carries(old):
    from tests.samples import Holder

    data = pickle.dumps(Holder(make=lambda cls=old.Model: cls()))
    old.gone()
    assert type(anypickle.loads(data, rename={"lab.old": HERE}).make()) is Model


@pytest.mark.parametrize("new", ["os:system", "os.system", __import__("os").system])
def test_allow_judges_the_new_name(old, new):
    data = pickle.dumps(old.Model())
    with pytest.raises(anypickle.ForbiddenError, match="system"):
        anypickle.loads(data, rename={"lab.old.Model": new}, allow=["lab.old.Model"])


@pytest.mark.parametrize("allow", [None, ["lab.old.Model", "lab.old.Optimizer", "lab.old.scale"]])
@pytest.mark.parametrize("dumps", [anypickle.dumps, pickle.dumps])
def test_the_error_lists_every_missing_name(old, dumps, allow):
    data = dumps([old.Model(), {"a": old.Optimizer()}, old.scale, old.Model()])
    old.gone()
    stream = io.BytesIO(b"before" + data)
    stream.seek(6)
    for load, source in (anypickle.loads, data), (anypickle.load, stream):
        with pytest.raises(anypickle.LoadError) as caught:
            load(source, allow=allow)
        assert "here: lab.old.Model, lab.old.Optimizer, lab.old.scale\n" in str(caught.value)
        assert "rename={'lab.old" in str(caught.value)
        assert type(caught.value.__cause__) is ModuleNotFoundError


def test_the_error_tells_a_wrong_new_name(old):
    with pytest.raises(anypickle.LoadError, match=r"lab.old.Model \(renamed to json.Model\)"):
        anypickle.loads(pickle.dumps(old.Model()), rename={"lab.old": "json"})
    with pytest.raises(anypickle.LoadError, match="must say in which module"):
        anypickle.loads(pickle.dumps(old.Model()), rename={"lab.old.Model": "Model"})


def test_a_module_that_lacks_a_dependency_has_not_moved(site):
    site.write("needy.py", "import not_installed_here")
    site.run("""
        import anypickle
        with raises(anypickle.LoadError, "not_installed_here") as caught:
            anypickle.loads(b"cneedy\\nModel\\n.")
        assert "rename" not in str(caught.error)
    """)


@pytest.mark.parametrize(
    "rename", [["a"], {1: "a"}, {"a": None}, {"a.*": "b"}, {"a": ""}, {"a": "b c"}]
)
def test_a_malformed_table_is_refused(rename):
    with pytest.raises((TypeError, ValueError), match="rename="):
        anypickle.loads(anypickle.dumps(1), rename=rename)


def test_a_backend_that_cannot_rename_says_so(site):
    site.distribution("third", ["third"], plugin_source("third"))
    site.run("""
        import anypickle
        with raises(anypickle.IncompatiblePayloadError, "'third'", "rename="):
            anypickle.loads(anypickle.dumps(1, backend="third"), rename={"a": "b"})
    """)


def test_a_kept_importer_is_an_ordinary_one_afterwards():
    loaded = anypickle.loads(pickle.dumps(importlib.import_module), rename={"json": "os"})
    assert loaded("json").__name__ == "json"
    assert pickle.loads(pickle.dumps(loaded)) is importlib.import_module


@needs("cloudpickle")
def test_a_class_that_was_stored_by_value(site):
    code = "import anypickle\nclass Model: old = 1\nclass Own: pass\n"
    data = site.run(code + "print(anypickle.dumps([Model(), Own()]).hex())")
    model, own = anypickle.loads(bytes.fromhex(data), rename={"__main__": HERE})
    assert (type(model), hasattr(Model, "old"), type(own).__name__) == (Model, False, "Own")


def test_a_name_that_old_protocols_write_as_python_2_did():
    assert anypickle.loads(pickle.dumps(range, 2), rename={"builtins.range": list}) is list
