"""These fail when multiprocessing, concurrent.futures, loky or joblib change their insides."""

import concurrent.futures as cf
import multiprocessing
import multiprocessing.connection
import multiprocessing.pool
import multiprocessing.queues
import threading

import pytest

from anypickle._private_apis import pools
from anypickle._private_apis.interpreter import calling_frame
from tests.support import needs

SPAWN = multiprocessing.get_context("spawn")


def who_calls(*arguments):
    return pools.worker_call(who_calls, calling_frame())


class FailsItsJob:
    def __init__(self):
        self.job = pools.worker_call(FailsItsJob, calling_frame()).pool_job

    def __reduce__(self):
        return pools.fail_pool_job, (self.job, KeyError("instead"))


class NotesSpawning:
    def __reduce__(self):
        self.is_spawning = pools.is_pickling_for_a_new_process()
        return int, ()


def test_multiprocessings_table_of_reducers():
    assert multiprocessing.connection.Connection in pools.multiprocessing_types()


def test_multiprocessing_says_when_it_pickles_for_a_new_process():
    process = SPAWN.Process(target=id, args=(argument := NotesSpawning(),))
    process.start()
    process.join(60)
    assert (argument.is_spawning, pools.is_pickling_for_a_new_process()) == (True, False)


def test_multiprocessings_worker_loop_and_result_thread():
    with SPAWN.Pool(1) as pool:
        assert pool.apply_async(who_calls).get(60).pool_job[1] == 0
        assert [c.pool_job[1] for c in pool.map_async(who_calls, "ab", 1).get(60)] == [0, 1]
        with pytest.raises(KeyError, match="instead"):
            pool.apply_async(FailsItsJob).get(60)


def test_multiprocessings_feeder_reports_an_error():
    class Queue(pools.FeederErrors, multiprocessing.queues.Queue):
        def replace_unsent(self, item, error):
            self.put(type(error))
            return True

    queue = Queue(ctx=SPAWN)
    queue.put(threading.Lock())
    assert queue.get(timeout=60) is TypeError


def test_the_standard_executors_worker_loop_and_future():
    class Negating(cf.Future):
        def set_result(self, result):
            super().set_result(-result)

    with cf.ProcessPoolExecutor(1, SPAWN) as pool:
        pools.change_class(future := pool.submit(abs, 1), Negating)  # the worker is yet to start
        assert future.result(60) == -1
        assert pool.submit(who_calls).result(60) == pools.WorkerCall(None)


@pytest.mark.engines
@needs("loky")
def test_lokys_worker_loop(site):
    site.run(f"""
        import loky
        from {__name__} import who_calls
        with loky.ProcessPoolExecutor(1) as pool:
            assert pool.submit(who_calls).result(60) is not None
    """)


@pytest.mark.engines
@needs("joblib")
def test_joblibs_batches(site):
    site.run(f"""
        from joblib import Parallel, delayed
        from {__name__} import who_calls
        assert Parallel(2, timeout=60)([delayed(who_calls)()]) != [None]
    """)


def test_what_a_pool_sends_and_gets():
    sent = []

    class Pool(pools.PoolWire, multiprocessing.pool.Pool):
        @staticmethod
        def to_send(task):
            sent.append(task)
            return list, (task.items,), {}

        to_deliver = staticmethod(lambda items: (True, [-n for n in items]))

    with Pool(1, context=SPAWN) as pool:
        call = pool.apply_async(id, (1,))
        assert (call.get(60), pool.map_async(id, [2, 3], 2).get(60)) == ([-1], [-2, -3])
    assert sent == [(id, (1,), False), (id, (2, 3), True)]


def test_the_target_of_a_process():
    assert pools.call_of_process(SPAWN.Process(target=id, args=[1])) == [id, (1,), {}]
