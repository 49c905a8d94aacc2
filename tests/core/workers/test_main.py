"""Definitions in `__main__`, under each start method."""

import pytest

from tests.support import ROOT, by_value_backends, needs


@by_value_backends
def test_a_notebooks_definitions(notebook, capable_backend):
    notebook("""
        import dataclasses, enum, traceback, xml.dom.minidom
        scale = 2
        def times(n): return n * scale
        @dataclasses.dataclass
        class Point:
            x: int
            offset = 0
            def size(self): return times(self.x) + self.offset
        class Refusal(Exception): pass
        def refuse(): raise Refusal("no")
        def fib(n, base=1): return base if n < 2 else fib(n - 1) + fib(n - 2)

        with new_pool() as pool:
            def run(*call): return pool.submit(*call).result(60)
            assert run(lambda: {"all": [Point(1)]}) == {"all": [Point(1)]}
            assert list(pool.map(Point, range(3), chunksize=2)) == [Point(0), Point(1), Point(2)]
            assert run(lambda p: isinstance(p, Point), Point(1))
            assert type(pool.submit(refuse).exception(60)) is Refusal
            assert run(fib, 5) == 8
            if anypickle.current_backend().name != "dill":  # which forgets submodules
                assert run(lambda: xml.dom.minidom.__name__) == "xml.dom.minidom"
            assert run(Point(3).size) == 6

            scale, Point.offset = 10, 1
            assert run(Point(3).size) == 31
            def times(n): return -n
            assert (run(times, 1), run(Point(3).size)) == (-1, -2)
            class Late(Point):
                def size(self): return super().size() * 100
            assert run(Late(3).size) == -200
            assert type(run(Late, 1)) is Late
            assert run(lambda: lambda: times(scale))() == -10
    """)


@by_value_backends
def test_what_a_notebooks_initializer_sets_wins(notebook, capable_backend):
    notebook("""
        import random, threading
        guard, same, only_read, settings, state, rng = None, 0, 1, {"k": 1}, {}, random.Random(0)
        class Model:
            weights = None
            def is_guarded(self): return guard is not None
        def helper(): return "old"
        def set_up(value):
            global guard, same, fresh, model
            guard, same, fresh, model = threading.Lock(), 0, value, Model()
            state["loaded"] = helper(), only_read, settings["k"]
            Model.weights = [value]
            rng.seed(5)
        def look():
            return (guard.locked(), same, fresh, state, Model.weights,
                    only_read, settings, helper())

        with new_pool(initializer=set_up, initargs=(7,)) as pool:
            def run(*call): return pool.submit(*call).result(60)
            assert run(lambda: rng.random()) == random.Random(5).random()
            same, only_read, settings = 9, 2, {"k": 2}
            def helper(): return "new"
            found = run(look)
            assert found[:5] == (False, 0, 7, {"loaded": ("old", 1, 1)}, [7]), found
            assert found[5:] == (2, {"k": 2}, "new"), found
            if anypickle.current_backend().name != "dill":  # which makes a class anew each time
                assert run(lambda: isinstance(model, Model))
            assert type(run(lambda: model)) is Model  # though its method's global is a lock there
        assert (guard, state, Model.weights) == (None, {}, None)
    """)


@by_value_backends
def test_a_workers_own_state_lasts_until_the_notebook_changes_it(notebook, capable_backend):
    notebook("""
        calls, cache = 0, {}
        def count(key):
            global calls
            calls += 1
            cache[key] = calls
            return calls, len(cache)

        with new_pool() as pool:
            assert list(pool.map(count, "abc")) == [(1, 1), (2, 2), (3, 3)]
            calls, cache = 10, {"z": 0}
            assert pool.submit(count, "a").result(60) == (11, 2)

            import collections, random
            rng = random.Random(0)
            assert len(set(pool.map(lambda _: rng.random(), range(4)))) == 4
            for length in 2, 5:
                recent = collections.deque(maxlen=length)
                assert pool.submit(lambda: recent.maxlen).result(60) == length
    """)


def test_a_script_works_as_with_the_standard_pool(script, pickle_backend):
    script("""
        import collections
        Pair = collections.namedtuple("Pair", "left right")
        offset = None
        def set_up(value, shared, shared_queue):
            global offset, counter, queue
            offset, counter, queue = value, shared, shared_queue
        def work(n):
            with counter.get_lock():
                counter.value += 1
            queue.put(n)
            return Pair(n + offset, os.getpid())

        if __name__ == "__main__":
            total, reports = context.Value("i"), context.Queue()
            renew = {} if context.get_start_method() == "fork" else {"max_tasks_per_child": 2}
            with new_pool(initializer=set_up, initargs=(10, total, reports), **renew) as pool:
                pairs = [pool.submit(work, n).result(60) for n in range(3)]
            assert [(type(p), p.left) for p in pairs] == [(Pair, 10), (Pair, 11), (Pair, 12)]
            assert len({pair.right for pair in pairs}) == 1 + bool(renew)
            assert (total.value, sorted(reports.get(timeout=60) for _ in pairs)) == (3, [0, 1, 2])
    """)


@needs("cloudpickle")
def test_a_scripts_lambda_sees_the_initializers_globals_and_disturbs_no_others(script):
    script("""
        offset = None
        seen = []
        def set_up():
            global offset
            offset = 5
        def see():
            seen.append(1)
            return len(seen)

        if __name__ == "__main__":
            with new_pool(initializer=set_up) as pool:
                assert pool.submit(see).result(60) == 1
                assert pool.submit(lambda: (offset, seen)).result(60) == (5, [])
                assert pool.submit(see).result(60) == 2
    """)


@needs("cloudpickle")
def test_a_wrapped_executor_gets_a_scripts_definitions_by_value(script):
    script("""
        import concurrent.futures as cf
        if __name__ == "__main__":
            with wrap_executor(cf.ProcessPoolExecutor(1, context)) as pool:
                pool.submit(int).result(60)
                class Unknown: pass
                def make(): return Unknown(), repr(anypickle.current_backend())
                made, in_force = pool.submit(make).result(60)
                assert (type(made), in_force) == (Unknown, "<backend 'auto'>")
                with anypickle.backend("auto", main="name"):
                    with raises(anypickle.LoadError, 'main="value"'):
                        pool.submit(make).result(60)
    """)


def test_an_initializer_that_cannot_travel(notebook, method):
    notebook(f"""
        import threading
        from concurrent.futures import BrokenExecutor
        with new_pool(initializer=id, initargs=(threading.Lock(),)) as pool:
            if {method == "fork"}:
                assert pool.submit(abs, -1).result(60) == 1
            else:
                with raises(anypickle.DumpError, "initargs[0]: a threading.Lock"):
                    pool.submit(int)
        with new_pool(initializer=lambda: 1 / 0) as pool, raises(BrokenExecutor):
            pool.submit(int).result(60)
    """)


def test_nothing_is_patched_in_the_caller(notebook):
    notebook("""
        import concurrent.futures.process, copyreg, pickle
        from multiprocessing import queues, reduction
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
        assert (snapshot(), value) == (before, 1)
    """)


@needs("cloudpickle")
def test_the_notebook_example(site):
    cells = (ROOT / "examples/notebook_job.py").read_text("utf-8")
    assert site.run(cells).splitlines() == ["[2, 1, 2]", "[4, 2, 3]"]


@by_value_backends
def test_an_initializer_replaces_a_global_that_cannot_travel(notebook, site, capable_backend):
    site.write("library.py", "model = None")
    notebook("""
        import library, types
        counter, config = context.Value("i"), types.SimpleNamespace(rate=1)
        def set_up(shared):
            global counter
            counter, library.model = shared, "loaded"
            import logging.config
            logging.config.dictConfig({"version": 1})
        def count():
            counter.value += config.rate
            return library.model
        with new_pool(initializer=set_up, initargs=(counter,)) as pool:
            for config.rate in 1, 10:
                assert pool.submit(count).result(60) == "loaded"
        assert counter.value == 11
    """)


@needs("numpy")
@pytest.mark.parametrize("method", ["fork"])
def test_a_fork_keeps_what_is_live_shared_or_large(notebook):
    notebook("""
        import numpy, threading
        guard, out = threading.Lock(), numpy.frombuffer(context.RawArray("d", 3))
        large, small = numpy.zeros(1_000_000), numpy.zeros(2)
        class Scale:
            rate = 1
            def of(self, n):
                with guard:
                    return n * self.rate
        def put(n): out[n] = Scale().of(n + 1)
        with new_pool() as pool:
            def run(*call): return pool.submit(*call).result(60)
            list(pool.map(put, range(3)))
            assert out.tolist() == [1, 2, 3]
            assert run(lambda: id(large)) == id(large)
            small[0], first = 7, large
            for large, Scale.rate in (numpy.ones(1_000_000), 2), (first, 1):
                assert run(lambda: (large[0], small[0], Scale().of(1))) == (large[0], 7, Scale.rate)
    """)


def test_a_chain_passes_a_notebooks_definitions_to_a_link_that_can_send_them(notebook):
    notebook("""
        with anypickle.backend("pickle", "cloudpickle"), new_pool() as pool:
            for word in "old", "new":
                exec(f"def say(): return {word!r}")
                assert pool.submit(say).result(60) == word
    """)
