"""`import anypickle as pickle`."""

import copyreg
import gc
import io
import pickle
import threading
import weakref

import pytest

import anypickle
from anypickle import DumpError, Pickler, Unpickler
from tests.samples import Holder, Json, Ordinary, SeesBackend
from tests.support import by_value_backends, check_loaded, needs

UNWRITABLE = (n for n in ())


def written(*objects, cls=Pickler, **options):
    pickler = cls(file := io.BytesIO(), **options)
    for obj in objects:
        pickler.dump(obj)
    return file.getvalue()


def read(data, count, cls=Unpickler, **options):
    unpickler = cls(file := io.BytesIO(data), **options)
    objects = [unpickler.load() for _ in range(count)]
    assert file.read() == b""
    return objects


def test_the_names_are_pickles_own():
    names = (
        "DEFAULT_PROTOCOL HIGHEST_PROTOCOL PickleBuffer PickleError PicklingError UnpicklingError"
    )
    assert all(getattr(anypickle, name) is getattr(pickle, name) for name in names.split())
    assert pickle.PicklingError.__module__ == "_pickle"


@pytest.mark.pickle_backends("auto", "pickle")
@pytest.mark.parametrize("protocol", [None, *range(6)])
@pytest.mark.parametrize("fix_imports", [True, False])
def test_nothing_is_added_to_a_stream_without_bytecode(protocol, fix_imports):
    shared, options = Ordinary(items={1}), {"protocol": protocol, "fix_imports": fix_imports}
    objects = [shared, "text"], {"again": shared}, bytes(100_000)
    assert written(*objects, **options) == written(*objects, cls=pickle.Pickler, **options)
    assert anypickle.dumps({1}, 2, fix_imports=fix_imports).endswith(
        pickle.dumps({1}, 2, fix_imports=fix_imports)
    )


def test_it_takes_the_backend_that_is_in_force_when_it_is_made(pickle_backend):
    pickler = Pickler(file := io.BytesIO())
    with anypickle.backend("pickle"):
        pickler.dump(SeesBackend())
    assert pickle.loads(file.getvalue()) == pickle_backend.name
    assert pickle.loads(written(SeesBackend(), backend="pickle")) == "pickle"


@by_value_backends
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_keeps_its_identity_from_dump_to_dump(capable_backend, protocol):
    state = []
    function = lambda: state
    data = written([function], {"f": function, "state": state}, protocol=protocol)
    code = "assert x[0]() == []"
    check_loaded(data, code, loader="pickle")
    with anypickle.backend("pickle"):
        (first,), second = read(data, 2)
    assert first is second["f"]
    assert first() is second["state"]


def test_a_backend_without_a_pickler():
    for choice in Json(), anypickle.backend("pickle", Json()).value:
        with pytest.raises(anypickle.BackendError, match="'json' has no pickler"):
            Pickler(io.BytesIO(), backend=choice)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("size", [1, 30, 3000])
def test_a_failed_dump_leaves_the_stream_and_the_memo_as_they_were(pickle_backend, protocol, size):
    pickler, rows = Pickler(file := io.BytesIO(), protocol), [[n] for n in range(size)]
    for row in rows, *rows[:20]:
        fresh = ["fresh"]
        pickler.dump([row])
        with pytest.raises(DumpError, match=r"obj\[2\]"):
            pickler.dump([row, fresh, UNWRITABLE])
        pickler.dump([fresh, fresh, row])
    loaded = read(file.getvalue(), 2 + 2 * len(rows[:20]))
    for (row,), (fresh, same, again) in zip(loaded[::2], loaded[1::2], strict=True):
        assert (fresh, fresh is same, row is again) == (["fresh"], True, True)


@needs("dill")
def test_the_links_of_a_chain_share_the_memo_and_show_each_buffer_once():
    shared, buffers, memory = [1], [], bytearray(b"abc")
    objects = [shared], [pickle.PickleBuffer(memory), shared, lambda: 1], [shared]
    data = written(*objects, backend="pickle,dill", protocol=5, buffer_callback=buffers.append)
    first, second, third = read(data, 3, buffers=buffers)
    assert (len(buffers), bytes(second[0]), second[2]()) == (1, b"abc", 1)
    assert first[0] is second[1] is third[0]
    in_band = written(*objects, backend="pickle,dill", protocol=5, buffer_callback=lambda _: True)
    assert read(in_band, 3)[1][0] == memory


class Overriding(Pickler):
    dispatch_table = {**copyreg.dispatch_table, range: lambda obj: (str, ("table",))}

    def persistent_id(self, obj):
        return "id" if obj is UNWRITABLE else super().persistent_id(obj)

    def reducer_override(self, obj):
        if type(obj) is slice:
            raise KeyError("the subclass's own")
        if type(obj) is Ordinary:
            return Ordinary, (), {"by": "override", **vars(obj)}
        return super().reducer_override(obj)


class Restoring(Unpickler):
    def persistent_load(self, pid):
        return pid.upper()

    def find_class(self, module, name):
        return dict if name == "Holder" else super().find_class(module, name)


def test_a_subclass_comes_after_the_hooks_and_before_the_reducers(pickle_backend):
    ours = dict.fromkeys([range, complex, Ordinary], lambda obj: (str, ("reducer",)))
    hook = anypickle.state_hook(lambda obj, state: {**state, "token": None}, of=Ordinary)
    with anypickle.reducers(ours), hook:
        data = written([UNWRITABLE, range(1), 1j, Ordinary(token=1)], cls=Overriding)
    ((*texts, obj),) = read(data, 1, Restoring)
    assert (texts, vars(obj)) == (["ID", "table", "reducer"], {"by": "override", "token": None})


def test_a_hook_that_begins_between_two_dumps_applies(pickle_backend):
    pickler, shared = Pickler(file := io.BytesIO()), []
    pickler.dump(Ordinary(shared=shared, token=1))
    with anypickle.state_hook(lambda obj, state: {**state, "token": None}, of=Ordinary):
        pickler.dump(Ordinary(shared=shared, token=1))
    first, second = read(file.getvalue(), 2)
    assert (first.token, second.token, first.shared is second.shared) == (1, None, True)


def test_a_subclasss_error_is_its_own_and_a_persistent_object_is_no_culprit(pickle_backend):
    with pytest.raises(KeyError, match="own"):
        written([slice(1)], cls=Overriding)
    with pytest.raises(DumpError) as caught:
        written([UNWRITABLE, (n for n in ())], cls=Overriding)
    assert ("obj[0]" in str(caught.value), "obj[1]" in str(caught.value)) == (False, True)


def test_autos_dry_runs_respect_persistent_ids():
    target = Holder(outside=UNWRITABLE)
    data = written([weakref.ref(target), target], cls=Overriding, backend="auto")
    unpickler = Unpickler(io.BytesIO(data))
    unpickler.persistent_load = str.upper
    reference, target = unpickler.load()
    assert (reference() is target, target.outside) == (True, "ID")


def test_an_unpickler_reads_and_checks_payloads_among_pickles(pickle_backend):
    payload = anypickle.dumps(Holder())
    data = pickle.dumps(1, 2) + payload + written(2) + payload
    assert read(data, 4, Restoring) == [1, {}, 2, {}]
    assert [type(each) for each in read(data, 4)] == [int, Holder, int, Holder]
    for cls in Unpickler, Restoring:
        with pytest.raises(anypickle.CorruptPayloadError):
            read(payload[:-2] + b"x.", 1, cls)
        with pytest.raises(EOFError):
            read(payload, 2, cls)


def test_find_class_is_never_passed_over():
    class Guarded(Unpickler):
        def find_class(self, module, name):
            raise pickle.UnpicklingError(f"{name} is forbidden")

    for data in pickle.dumps(threading.Thread), anypickle.dumps(threading.Thread):
        with pytest.raises(pickle.UnpicklingError, match="Thread is forbidden"):
            read(data, 1, Guarded)
    anypickle.register(Json)
    try:
        payload = anypickle.dumps([1], backend="json")
        assert read(payload, 1) == [[1]]
        with pytest.raises(anypickle.IncompatiblePayloadError, match="find_class"):
            read(payload, 1, Guarded)
    finally:
        anypickle.unregister(Json)


def test_nothing_outlives_a_pickler(pickle_backend):
    gc.disable()
    try:
        obj = Ordinary()
        reference, data = weakref.ref(obj), written([obj], cls=Overriding, backend="auto")
        copy = weakref.ref(read(data, 1, Restoring, backend="auto")[0][0])
        del obj
        assert reference() is copy() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize(
    "open_file", [io.BytesIO, lambda data: io.BufferedReader(io.BytesIO(data))]
)
def test_the_memo_outlasts_a_payload_between_bare_pickles(protocol, open_file):
    shared, file = ["shared"], io.BytesIO()
    pickler = Pickler(file, protocol)
    pickler.dump(shared)
    anypickle.dump("between", file)
    pickler.dump([["other"], shared])
    unpickler = Unpickler(open_file(file.getvalue()))
    first, between, last = (unpickler.load() for _ in range(3))
    assert (between, last) == ("between", [["other"], ["shared"]])
    assert last[1] is first
