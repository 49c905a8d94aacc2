import concurrent.futures.process
import copyreg
import pickle
from multiprocessing import queues, reduction

from anypickle.workers import get_context, wrap_executor
from tests.core.workers.pools import context, new_pool

watched = reduction, reduction.ForkingPickler, queues, concurrent.futures.process, pickle


def snapshot():
    tables = copyreg.dispatch_table, reduction.ForkingPickler._extra_reducers
    return [dict(table) for table in (*map(vars, watched), *tables)]


with concurrent.futures.ProcessPoolExecutor(1, context) as standard:
    standard.submit(int).result(60)  # which sets some of its own
before, value = snapshot(), 1


def change():
    global value
    value = 2


with new_pool() as pool, wrap_executor(concurrent.futures.ThreadPoolExecutor()) as threads:
    pool.submit(change).result(60), threads.submit(change).result(60)
with get_context(context.get_start_method()).Pool(1) as pool:
    pool.apply(change)
assert (snapshot(), value) == (before, 1)
