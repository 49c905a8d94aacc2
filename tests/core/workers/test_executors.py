"""What `ProcessPoolExecutor` and `wrap_executor` both promise."""

import asyncio
import concurrent.futures as cf
import gc
import multiprocessing
import sys
import threading
import traceback
import weakref

import pytest

import anypickle
from anypickle.workers import ProcessPoolExecutor, wrap_executor
from tests.core.workers import jobs
from tests.samples import Ordinary
from tests.support import by_value_backends, needs, program

SPAWN = multiprocessing.get_context("spawn")
MAKERS = {
    "own": lambda: ProcessPoolExecutor(1, SPAWN),
    "wrapped": lambda: wrap_executor(cf.ProcessPoolExecutor(1, SPAWN)),
    "wrapped twice": lambda: wrap_executor(ProcessPoolExecutor(1, SPAWN)),
    "threads": lambda: wrap_executor(cf.ThreadPoolExecutor(1)),
}


@pytest.fixture(scope="module", params=MAKERS)
def pool(request):
    with MAKERS[request.param]() as pool:
        pool.submit(int).result(60)  # so that each test meets a worker that is already running
        yield pool


def test_the_backend_writes_everything_and_is_in_force(pool, pickle_backend):
    function, argument = pool.submit(jobs.Witness(), jobs.Witness()).result(60)
    assert function.seen == argument.seen == (pickle_backend.name,) * 2
    assert pool.submit(jobs.in_force).result(60) == repr(pickle_backend)
    error = pool.submit(jobs.raise_with, jobs.Witness).exception(60)
    assert error.args[1].seen == (pickle_backend.name,)


def test_options_and_chains_travel(pool):
    with anypickle.backend("auto", main="name"):
        assert pool.submit(jobs.in_force).result(60) == "<backend 'auto' main='name'>"
    with anypickle.backend("pickle", "auto"):
        assert pool.submit(jobs.in_force).result(60) == "<backend 'pickle,auto'>"


@needs("cloudpickle")
def test_a_backend_with_no_entry_point_or_pickler_travels(pool):
    class Local(anypickle.Backend):
        name = "local"

        def dumps(self, obj):
            return __import__("pickle").dumps(obj)[::-1]

        def loads(self, data):
            return __import__("pickle").loads(data[::-1])

    with anypickle.backend(Local()):
        assert pool.submit(jobs.echo, value=jobs.Witness()).result(60).seen == ("local",) * 2


@by_value_backends
def test_closures_go_and_come_back(pool, capable_backend):
    factor = 3
    assert (
        pool.submit(lambda n, *, f: lambda: f(n) * factor, 2, f=lambda n: n + 1).result(60)() == 9
    )


def test_threads_under_different_backends_do_not_mix(pool):
    barrier = threading.Barrier(2, timeout=60)

    def submit_under(name):
        with anypickle.backend(name):
            barrier.wait()
            futures = [pool.submit(jobs.echo, jobs.Witness()) for _ in range(50)]
        return {future.result(60).seen for future in futures}

    with cf.ThreadPoolExecutor(2) as threads:
        seen = list(threads.map(submit_under, ["pickle", "auto"]))
    assert seen == [{("pickle", "pickle")}, {("auto", "auto")}]


def test_a_remote_exception_is_whole(pool):
    error = pool.submit(jobs.raise_picky).exception(60)
    assert (type(error), error.code, error.detail) == (jobs.Picky, 7, "why")
    assert repr(error.__cause__) == "KeyError('the cause')"
    assert "in raise_picky" in "".join(traceback.format_exception(error))
    assert "in raise_with" in str(pool.submit(jobs.raise_with, int).exception(60).__cause__)
    assert pool.submit(sys.exit, 3).exception(60).code == 3


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ((jobs.echo, jobs.locked()), anypickle.DumpError, ["args[0]['guard']: a threading.Lock"]),
        ((jobs.unwritable().__init__,), anypickle.DumpError, ["fn.__self__.rows"]),
        ((jobs.locked,), anypickle.DumpError, ["result['guard']"]),
        (
            (jobs.raise_with, jobs.locked),
            anypickle.DumpError,
            ["exception.args[1]['guard']", "raised ValueError: ('the original'"],
        ),
        ((jobs.echo, jobs.Unloadable()), anypickle.LoadError, ["no number"]),
        ((jobs.Unloadable,), anypickle.LoadError, ["no number"]),
        ((jobs.raise_with, jobs.Unloadable), anypickle.LoadError, ["no number", "the original"]),
    ],
)
def test_what_cannot_travel_fails_only_its_own_future(pool, call, kind, words):
    before, failing, after = pool.submit(abs, -1), pool.submit(*call), pool.submit(abs, -2)
    assert type(failing.exception(60)) is kind
    assert [word for word in words if word not in str(failing.exception())] == []
    assert (before.result(60), after.result(60)) == (1, 2)


@pytest.mark.parametrize("chunksize", [1, 3, 100])
def test_map_serializes_the_function_once(pool, chunksize):
    before = jobs.Counted.dumps
    results = pool.map(jobs.Counted(), range(10), chunksize=chunksize, timeout=60)
    assert list(results) == [-n for n in range(10)]
    assert jobs.Counted.dumps == before + 1
    assert list(pool.map(pow, [2, 3, 4], [2, 2], chunksize=chunksize)) == [4, 9]


def test_map_fails_at_the_item(pool):
    results = pool.map(jobs.echo, [1, jobs.locked()])
    assert next(results) == 1
    with pytest.raises(anypickle.DumpError, match=r"args\[0\]\['guard'\]"):
        next(results)
    results = pool.map(jobs.unwritable().__init__, [1])
    with pytest.raises(anypickle.DumpError, match=r"fn\.__self__\.rows"):
        next(results)
    with pytest.raises(ValueError, match="chunksize"):
        pool.map(abs, [], chunksize=0)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="buffersize is new in 3.14")
def test_a_lazy_map_keeps_its_backend(pool):
    with anypickle.backend("pickle"):
        results = pool.map(jobs.echo, [jobs.Witness()] * 5, buffersize=1)
    assert [witness.seen for witness in results] == [("pickle", "pickle")] * 5


def test_cancelling_waiting_and_timeouts(pool, tmp_path):
    futures = [pool.submit(jobs.wait_for, tmp_path / "go") for _ in range(8)]
    try:
        assert futures[-1].cancel()
        assert futures[-1].cancelled()
        assert cf.wait(futures[:-1], 0.01).not_done == set(futures[:-1])
        with pytest.raises(TimeoutError):
            next(pool.map(abs, [1], timeout=0.3))
        assert futures[0].running()
        assert not futures[0].cancel()
    finally:
        (tmp_path / "go").touch()
    assert set(cf.as_completed(futures, 60)) == set(futures)
    assert not futures[0].running()


def test_asyncio(pool):
    async def main():
        with anypickle.backend("pickle"):
            return await asyncio.get_running_loop().run_in_executor(pool, jobs.in_force)

    assert asyncio.run(asyncio.wait_for(main(), 60)) == "<backend 'pickle'>"


@needs("numpy")
def test_large_arrays_arrive_as_writable_copies(pool, pickle_backend):
    import numpy

    array = numpy.arange(200_000.0).reshape(400, -1)
    for sent in array, array.T, array[::2]:
        copy = pool.submit(jobs.echo, sent).result(60)
        assert (copy == sent).all()
        assert copy.flags.writeable
        assert not numpy.shares_memory(copy, array)


def test_an_argument_is_read_at_submit_and_not_kept(pool):
    argument = Ordinary(rows=[1], data=bytearray(100_000))
    alive = weakref.ref(argument)
    gc.disable()
    try:
        future = pool.submit(jobs.echo, argument)
        argument.rows.append(2)
        argument.data.clear()
        del argument
        assert alive() is None
    finally:
        gc.enable()
    assert vars(future.result(60)) == {"rows": [1], "data": bytearray(100_000)}


@pytest.mark.parametrize("kind", ["own", "wrapped"])
def test_a_connection_still_reaches_a_local_worker(kind, pickle_backend):
    ours, theirs = SPAWN.Pipe()
    with MAKERS[kind]() as pool, ours, theirs:
        pool.submit(theirs.send, "hello").result(60)
        assert ours.poll(60)
        assert ours.recv() == "hello"
        error = pool.submit(print, theirs, jobs.unwritable()).exception(60)
        assert "args[1].rows" in str(error)
        assert "args[0]" not in str(error)


@pytest.mark.parametrize("kind", ["own", "wrapped"])
def test_a_killed_worker_gives_the_engines_error(kind):
    with MAKERS[kind]() as pool:
        assert type(pool.submit(jobs.die).exception(60)) is cf.process.BrokenProcessPool


@pytest.mark.parametrize("kind", MAKERS)
def test_shutdown_can_cancel(kind, tmp_path):
    pool = MAKERS[kind]()
    futures = [pool.submit(jobs.wait_for, tmp_path / "go") for _ in range(8)]
    threading.Timer(0.5, (tmp_path / "go").touch).start()
    pool.shutdown(cancel_futures=True)
    assert futures[-1].cancelled()
    assert all(future.done() for future in futures)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(int)


def test_wrong_arguments():
    with pytest.raises(TypeError, match=r"needs a concurrent\.futures executor"):
        wrap_executor(multiprocessing)
    with pytest.raises(TypeError, match="initializer must be a callable"):
        ProcessPoolExecutor(initializer=1)
    assert issubclass(ProcessPoolExecutor, cf.ProcessPoolExecutor)


class Refusing(type(anypickle.get_backend("pickle"))):
    """Unlike its base, it has not said that it leaves basic values to pickle."""

    name = "refusing"

    def encode(self, obj, protocol, buffer_callback):
        raise anypickle.DumpError("it was asked\nGood.")


def test_only_a_backend_that_says_so_is_skipped_for_basic_calls(pool):
    with anypickle.backend(Refusing()):
        assert "it was asked" in str(pool.submit(abs, -1).exception(60))
    rows = [1]
    future = pool.submit(jobs.echo, rows)
    rows.append(2)
    assert future.result(60) == [1]


def test_results_that_overtake_submit(pool):
    for number in range(300):
        assert pool.submit(Ordinary, number=number).result(60).number == number


@pytest.mark.parametrize("main", ["notebook", "script"])
def test_reducers_follow_the_work_there_and_back(request, method, main):
    request.getfixturevalue(main)(program("reducers_in_workers"))


def test_a_hook_sees_a_small_record(pool):
    with anypickle.state_hook(lambda obj, state: {"name": None}, of=Ordinary):
        assert pool.submit(vars, Ordinary(name="a")).result(60) == {"name": None}
        assert list(pool.map(vars, [Ordinary(name="a")], timeout=60)) == [{"name": None}]
