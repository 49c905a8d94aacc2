import copyreg
import pickle
import queue
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import anypickle
from anypickle import DumpError, checkpoint, dumps, loads, reducers
from tests.samples import Holder, Json, Ordinary
from tests.support import check_loaded, needs

STRUCTS = {struct.Struct: lambda layout: (struct.Struct, (layout.format,))}


def as_text(text):
    return {Ordinary: lambda obj: (str, (text,))}


def test_every_pickler_backend_learns_a_type_for_the_block_alone(pickle_backend):
    table, layout = copyreg.dispatch_table.copy(), struct.Struct("<i")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result(30)  # its thread starts outside the block
        with reducers(STRUCTS):
            data = dumps([layout, layout])
            assert copyreg.dispatch_table == table
            assert type(pool.submit(dumps, layout, backend="pickle").exception(30)) is DumpError
    check_loaded(data, "assert x[0] is x[1] and x[0].size == 4", loader="pickle")
    with pytest.raises(DumpError):
        dumps(layout, backend="pickle")


def test_the_innermost_and_the_last_win_and_only_for_the_exact_type(pickle_backend):
    with reducers(as_text("outer"), STRUCTS):
        with reducers(as_text("first"), as_text("last")):
            text, layout = loads(dumps([Ordinary(), struct.Struct("i")]))
        assert (text, layout.size, loads(dumps(Ordinary()))) == ("last", 4, "outer")
    with reducers({object: lambda obj: (str, ())}):
        assert type(loads(dumps(Ordinary()))) is Ordinary


def test_it_beats_the_backend_copyreg_and_the_class(pickle_backend):
    objects = [threading.Lock(), 1j, Holder(), range(1)]
    with reducers(dict.fromkeys(map(type, objects), lambda obj: (str, ("ours",)))):
        assert loads(dumps(objects)) == ["ours"] * 4
        assert pickle.loads(pickle_backend.dumps(objects)) == ["ours"] * 4


@needs("cloudpickle")
def test_a_decorated_function_takes_its_reducers_along():
    @reducers({complex: lambda number: (str, ("ours",))})
    def copy_of(obj):
        return anypickle.loads(anypickle.dumps(obj))

    check_loaded(dumps(copy_of), "assert x(1j) == 'ours'")


def test_in_checkpoints_and_under_someone_elses_pickler(pickle_backend, tmp_path):
    obj = Holder(layout=struct.Struct("i"), other=[Ordinary()])
    with reducers(STRUCTS, as_text("ours")):
        checkpoint.save(obj, tmp_path / "state")
        data = pickle.dumps(obj)
    for copy in checkpoint.load(tmp_path / "state"), pickle.loads(data):
        assert (copy.layout.size, copy.other) == (4, ["ours"])


def test_explain_and_errors_see_them(pickle_backend):
    waiting = (n for n in ())
    obj = {"fixed": Ordinary(waiting=waiting)}
    with reducers(as_text("x" * 5000)):
        report = anypickle.explain(obj)
        assert (report.ok, report.size) == (True, len(dumps(obj)))
        assert [p.path for p in anypickle.explain([obj, waiting]).problems] == ["obj[1]"]
    with reducers({Ordinary: lambda obj: 1 / 0}), pytest.raises(DumpError) as caught:
        dumps({"key": Ordinary()})
    assert "obj['key']: ZeroDivisionError" in str(caught.value)


def test_a_backend_without_a_pickler_refuses_only_what_has_one():
    class Lenient(Json):
        def dumps(self, obj):
            return b"1"

    with reducers(STRUCTS):
        assert loads(dumps([], backend=Lenient()), backend=Json()) == 1
        with pytest.raises(DumpError, match=r"obj\[0\]: the backend takes no reducer"):
            dumps([struct.Struct("i")], backend=Lenient())


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (5, "mapping"),
        ({"Name": len}, "class"),
        ({dict: len}, "never asks"),
        ({range: 5}, "function"),
    ],
)
def test_a_wrong_set_fails_at_once(given, text):
    with pytest.raises(TypeError, match=text):
        reducers(given)


def test_a_reducer_that_returns_nothing_is_named():
    with (
        anypickle.reducers({range: lambda obj: None}),
        pytest.raises(anypickle.DumpError) as caught,
    ):
        anypickle.dumps(range(3))
    assert "the reducer for range must return a tuple" in str(caught.value)


def test_two_classes_of_one_name_cannot_take_their_reducers_to_workers():
    from anypickle import workers

    first, second = type("Twin", (), {}), type("Twin", (), {})
    table = {first: lambda obj: (int, ()), second: lambda obj: (str, ())}
    with anypickle.reducers(table), pytest.raises(anypickle.DumpError, match=r"two classes.*Twin"):
        anypickle.dumps(workers.task(len))


def test_the_built_in_set_of_locks(pickle_backend):
    lock, event, jobs = threading.RLock(), threading.Event(), queue.Queue()
    event.set()
    jobs.put(1)
    with anypickle.reducers("locks"):
        data = anypickle.dumps([lock, threading.Condition(lock), event, jobs, threading.Lock()])
        for held in lock, threading.Lock():
            with held, pytest.raises(anypickle.DumpError, match="somebody holds this lock"):
                anypickle.dumps([held])
    checks = """
        with x[0]: x[1].notify()
        assert x[2].is_set() and x[3].get(timeout=5) == 1 and x[4].acquire(timeout=5)
    """
    check_loaded(data, checks)


def test_an_event_on_which_a_thread_waits_is_refused():
    event = threading.Event()
    (waiter := threading.Thread(target=event.wait, args=(60,))).start()
    try:
        while not event._cond._waiters:
            waiter.join(0.001)
        with anypickle.reducers("locks"), pytest.raises(anypickle.DumpError, match="waits on it"):
            anypickle.dumps(event)
    finally:
        event.set()
        waiter.join(60)
