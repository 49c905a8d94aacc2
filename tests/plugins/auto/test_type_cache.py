"""What one dump keeps for the next must never change what that one writes."""

import concurrent.futures
import contextlib
import copyreg
import gc
import importlib
import random
import sys
import uuid
import weakref

import pytest

import anypickle
from anypickle_plugins.auto import _type_cache
from tests.samples import Ordinary
from tests.support import needs, program

CLASSES = ["Base", "Record", "Slotted", "Rows", "Key"]
METHODS = {
    "__reduce__": lambda self: (str, ("reduced",)),
    "__getstate__": lambda self: {"value": "from getstate"},
    "__setstate__": lambda self, state: None,
    "__getattr__": lambda self, name: getattr(self.inner, name),
    "__setattr__": lambda self, name, value: object.__setattr__(self, name, value),
    "__setitem__": lambda self, key, value: dict.__setitem__(self, key, [value]),
    "__hash__": lambda self: len(vars(self)),
    "__repr__": lambda self: "SHOWN",
    "__new__": staticmethod(lambda cls, needed: cls.__mro__[-2].__new__(cls)),
}


@pytest.fixture
def module(tmp_path, monkeypatch, request):
    name = f"changing_{abs(hash(request.node.name))}"
    (tmp_path / f"{name}.py").write_text(program("changing_library"))
    monkeypatch.syspath_prepend(tmp_path)
    registered = dict(copyreg.dispatch_table)
    yield importlib.import_module(name)
    gc.enable()
    sys.modules.pop(name, None)
    for cls in copyreg.dispatch_table.keys() - registered.keys():
        del copyreg.dispatch_table[cls]


def objects_of(module):
    slotted, looped, blank = module.Slotted(), module.Record(), module.Record()
    slotted.value, looped.value, key = 1, {looped}, module.Key("a")
    del blank.value
    vars(held := module.Key("b")).update(others={held})
    instances = [module.Record(), module.Record("text"), blank, slotted, looped, key, held]
    others = [module.Rows(a=1), module.Colour.RED, module.function, module.Record]
    return [*instances, *others, uuid.UUID(int=1)]


def outcome(obj, **options):
    try:
        return anypickle.dumps(obj, **options)
    except anypickle.DumpError as error:
        return str(error)


def afresh(obj):
    """With a buffer callback, `auto` makes a new pickler, which does not use the cache."""
    return outcome(obj, buffer_callback=lambda buffer: True)


def change(rng, module, classes, objects, blocks):
    cls, method = rng.choice(classes), rng.choice(list(METHODS))
    name, instance = rng.choice([*CLASSES, "Colour", "function"]), rng.choice(objects[:4])
    variable = rng.choice(["DEFAULT", "SHOWN", "MISSING", "other"])
    changes = [
        (6, lambda: setattr(cls, method, METHODS[method])),
        (4, lambda: method in vars(cls) and delattr(cls, method)),
        (3, lambda: copyreg.pickle(cls, lambda obj: (str, ("copyreg",)))),
        (2, lambda: copyreg.dispatch_table.pop(cls, None)),
        (1, lambda: anypickle.serializable(cls)),
        (0.5, lambda: anypickle.by_value(rng.choice([cls, objects[-3], module]))),
        (1, lambda: vars(module).pop(name, None)),
        (1, lambda: setattr(module, name, Ordinary)),
        (3, lambda: setattr(module, cls.__name__, cls)),
        (0.5, lambda: importlib.reload(module)),
        (0.5, lambda: setattr(cls, "__qualname__", rng.choice([cls.__name__, "Renamed"]))),
        (4, lambda: setattr(module, variable, rng.choice([instance, None]))),
        (1, lambda: setattr(cls, "EMPTY", rng.choice([instance, None]))),
        (1, lambda: blocks.enter_context(anypickle.state_hook(lambda *_: {"a": 1}, of=cls))),
        (1, lambda: blocks.enter_context(anypickle.reducers({cls: lambda _: (int, ())}))),
        (4, blocks.close),
        (0.5, lambda: gc.collect(0)),
    ]
    weights, actions = zip(*changes, strict=True)
    rng.choices(actions, weights)[0]()


@needs("cloudpickle")
@pytest.mark.parametrize("seed", range(40))
def test_each_change_takes_effect_at_the_next_dump(module, seed):
    rng, objects = random.Random(seed), objects_of(module)
    classes = [getattr(module, name) for name in CLASSES]
    with anypickle.backend("auto"), contextlib.ExitStack() as blocks:
        for _ in range(15):
            for obj in objects:
                afresh(obj)  # pickle adds `__slotnames__` to a class
                assert outcome(obj) == afresh(obj)
            for _ in range(rng.randint(1, 4)):
                change(rng, module, classes, objects, blocks)


@needs("cloudpickle")
def test_cloudpickles_mark_takes_effect(module):
    import cloudpickle

    assert not anypickle.describe(anypickle.dumps([module.Record(), module.function])).has_bytecode
    cloudpickle.register_pickle_by_value(module)
    try:
        for obj in module.Record(), module.function:
            assert anypickle.describe(anypickle.dumps(obj)).has_bytecode
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def test_a_class_that_leaves_copyreg(module):
    copyreg.pickle(module.Rows, lambda rows: (dict, ()))
    module.Rows.__setitem__ = METHODS["__setitem__"]
    for _ in range(3):
        assert anypickle.loads(anypickle.dumps(module.Rows(a=1))) == {}
    del copyreg.dispatch_table[module.Rows]
    assert anypickle.loads(anypickle.dumps(module.Rows(a=1))) == {"a": 1}


def test_a_class_is_examined_once(module, monkeypatch):
    message = [module.Record(), module.Key("a"), uuid.UUID(int=1), module.function]
    expected = [anypickle.dumps(message) for _ in range(3)][-1]
    monkeypatch.delattr(_type_cache, "reducer_for")
    monkeypatch.delattr("anypickle_plugins.auto._pickler.DumpState")
    assert anypickle.dumps(message) == expected


@pytest.mark.parametrize("switch", [gc.enable, gc.disable])
def test_no_class_or_function_is_kept_alive(module, switch):
    gc.collect()
    switch()
    anypickle.dumps([module.Record(), module.function])
    cls, function = weakref.ref(module.Record), weakref.ref(module.function)
    del module.Record, module.function
    assert function() is None
    gc.collect()
    assert cls() is None


def test_threads_that_dump_while_a_class_changes(module):
    def dump_often():
        return {anypickle.loads(anypickle.dumps(module.Record())).value for _ in range(2000)}

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(dump_often) for _ in range(3)]
        while not all(future.done() for future in futures):
            module.Base.__getstate__ = METHODS["__getstate__"]
            assert anypickle.loads(anypickle.dumps(module.Record())).value == "from getstate"
            del module.Base.__getstate__
            assert anypickle.loads(anypickle.dumps(module.Record())).value == 1
            gc.collect(0)
    assert set().union(*(future.result() for future in futures)) <= {1, "from getstate"}


def test_a_dump_never_calls_the_collector(module):
    collections = []
    gc.disable()
    gc.callbacks.append(note := lambda phase, info: collections.append(phase))
    try:
        for obj in objects_of(module):
            anypickle.dumps(obj)
    finally:
        gc.callbacks.remove(note)
    assert collections == []
