"""Ctrl-C leaves the process as it was, and nothing is copied or kept without need."""

import gc
import io
import linecache
import pickle
import tracemalloc

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import needs, program

SIZE = 20_000_000


@needs("posix", "cloudpickle")
def test_ctrl_c_in_each_operation(site):
    site.run(program("interrupted_operations"))


def peak_of(function, *arguments, **options):
    tracemalloc.start()
    try:
        function(*arguments, **options)
        return tracemalloc.get_traced_memory()[1] / SIZE
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("load", [anypickle.load, checkpoint.load])
def test_a_plain_pickle_is_not_copied(load):
    assert peak_of(load, io.BytesIO(pickle.dumps({"weights": bytes(SIZE)}, 5))) < 1.5


def test_allow_adds_no_copy():
    payload = anypickle.dumps([bytes([n % 256]) * 10_000 for n in range(SIZE // 10_000)])
    assert peak_of(anypickle.loads, payload, allow=[]) < 1.5


@needs("cloudpickle")
def test_received_lines_go_with_their_function():
    def version(number):
        text = f"def score(): return {number}\n"
        linecache.cache["<edited>"] = len(text), None, [text], "<edited>"
        exec(compile(text, "<edited>", "exec"), variables := {"__name__": "notebook"})
        data = anypickle.dumps(variables["score"])
        del linecache.cache["<edited>"]
        return data

    payloads = [version(number) for number in range(3)]
    functions = list(map(anypickle.loads, payloads))
    lines = [linecache.getline(each.__code__.co_filename, 1) for each in functions]
    assert lines == [f"def score(): return {number}\n" for number in range(3)]
    del functions
    gc.collect()
    assert [name for name in linecache.cache if name.startswith("<edited>")] == []


@needs("posix", "cloudpickle")
def test_a_closed_pool_keeps_no_class(site):
    site.run("""
        import gc, multiprocessing, weakref
        from anypickle.workers import ProcessPoolExecutor
        class Corpus: pass
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            assert type(pool.submit(lambda: Corpus()).result(60)) is Corpus
        alive = weakref.ref(Corpus)
        del pool, Corpus
        gc.collect(); gc.collect()
        assert alive() is None
    """)
