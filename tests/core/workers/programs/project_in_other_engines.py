import concurrent.futures
import importlib
import multiprocessing
import pathlib
import sys

from anypickle.workers import task, wrap_executor

with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as bare:
    bare.submit(abs, 1).result(60)
    sys.path.insert(0, "private")  # which the worker never hears of
    import helpers

    pool, offset = wrap_executor(bare), 0
    assert type(pool.submit(helpers.boxed, 2).result(60)) is helpers.Box

    shifted = task(lambda n: helpers.scaled(n) + offset)
    assert bare.submit(shifted, 2).result(60) == 2
    offset, helpers.SCALE = 100, 5
    assert bare.submit(shifted, 2).result(60) == 110

    path = pathlib.Path("private/helpers.py")
    path.write_text(path.read_text().replace("n * SCALE", "-n * SCALE"))
    importlib.reload(helpers)
    assert pool.submit(helpers.scaled, 2).result(60) == -2
    assert bare.submit(shifted, 2).result(60) == 98
