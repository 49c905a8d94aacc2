"""A Jupyter kernel, joblib, loky and Dask."""

import textwrap

import pytest

from tests.support import ROOT, by_value_backends, needs, python

pytestmark = pytest.mark.engines

CELLS = [
    """
    import multiprocessing, pathlib
    from anypickle.workers import ProcessPoolExecutor
    pathlib.Path("data.txt").write_text("hello")
    class Text:
        def __init__(self, value): self.value = value
    def read(path):
        with open(path) as file:
            return Text(file.read())
    pool = ProcessPoolExecutor(1, multiprocessing.get_context(METHOD))
    """,
    """
    text = pool.submit(read, "data.txt").result(60)
    assert (type(text), text.value) == (Text, "hello")
    """,
    "def read(path): return 'redefined'",
    "print(pool.submit(read, 'data.txt').result(60)); pool.shutdown()",
]


@needs("nbclient", "ipykernel")
def test_a_real_kernel(site, method):
    cells = [textwrap.dedent(cell).replace("METHOD", repr(method)) for cell in CELLS]
    site.run(f"""
        import nbclient, nbformat.v4 as v4
        notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, {cells!r})))
        nbclient.NotebookClient(notebook, timeout=90).execute()
        assert notebook.cells[-1].outputs[0].text.strip() == "redefined"
    """)


@needs("joblib")
@by_value_backends
def test_joblib_from_a_script(site, capable_backend):
    site.run_script("""
        import anypickle
        from anypickle.workers import task
        from joblib import Parallel, delayed
        from tests.core.workers.jobs import Witness
        class Point:
            def __init__(self, x): self.x, self.witness = x, Witness()
        class Refusal(Exception): pass
        def make(x): return Point(x)
        def refuse(): raise Refusal(3)

        if __name__ == "__main__":
            engines = ("loky", 2), ("multiprocessing", 2), ("threading", 2), ("loky", 1)
            for engine, n_jobs in engines:
                parallel = Parallel(n_jobs, backend=engine, timeout=60 if n_jobs > 1 else None)
                points = parallel(map(delayed(task(make)), range(5)))
                assert [(type(p), p.x) for p in points] == [(Point, x) for x in range(5)]
                has_moved = n_jobs > 1 and engine != "threading"
                assert points[0].witness.seen == (anypickle.current_backend().name,) * has_moved
                with raises(Refusal, "3"):
                    parallel([delayed(task(refuse))()])
    """)


@needs("loky")
def test_loky(site):
    site.run_script("""
        import anypickle, loky
        from anypickle.workers import wrap_executor
        from tests.core.workers import jobs
        class Point: pass
        with wrap_executor(loky.ProcessPoolExecutor(1)) as pool:
            assert type(pool.submit(Point).result(60)) is Point
            with raises(anypickle.LoadError):
                pool.submit(jobs.Unloadable).result(60)
            with raises(loky.BrokenProcessPool):
                pool.submit(jobs.die).result(60)
    """)


@needs("distributed")
def test_a_dask_cluster(site):
    site.run_script("""
        import asyncio, concurrent.futures as cf, os, random, time, traceback
        import anypickle, dask, distributed
        from anypickle.workers import task, wrap_executor
        from tests.core.workers import jobs

        def use(client):
            with raises(TypeError, "get_executor()"):
                wrap_executor(client)
            pool = wrap_executor(client.get_executor())
            def run(*call, **keywords): return pool.submit(*call, **keywords).result(60)
            assert run(os.getpid) != os.getpid()
            for name in "auto", "cloudpickle", "dill":
                with anypickle.backend(name):
                    points = list(pool.map(make, range(4), timeout=60))
                    assert [(type(p), p.x) for p in points] == [(Point, x) for x in range(4)]
                    assert run(jobs.echo, jobs.Witness()).seen == (name, name)
            assert run(dict, key=1, retries=2) == {"key": 1, "retries": 2}
            futures = [pool.submit(os.urandom, 8) for _ in range(5)]
            assert len({future.result() for future in cf.as_completed(futures, 60)}) == 5
            async def wait(): return await asyncio.wrap_future(pool.submit(abs, -1))
            assert asyncio.run(wait()) == 1

            error = pool.submit(jobs.raise_picky).exception(60)
            assert (type(error), error.detail) == (jobs.Picky, "why")
            assert "in raise_picky" in "".join(traceback.format_exception(error))
            with raises(anypickle.DumpError, "result['guard']"):
                run(jobs.locked)
            with raises(anypickle.LoadError):
                run(jobs.Unloadable)
            assert type(client.submit(task(make), 1).result(60)) is Point
            def fails_once(path):
                if not os.path.exists(path):
                    open(path, "w").close()
                    raise OSError
            patient = wrap_executor(client.get_executor(retries=1))
            assert patient.submit(fails_once, os.path.abspath("tried")).result(60) is None
            with raises(distributed.KilledWorker):
                run(jobs.die)
            slow = pool.submit(time.sleep, 3)
            pool.shutdown(wait=False, cancel_futures=True)
            assert slow.cancelled() and not cf.wait([slow], 60).not_done

        if __name__ == "__main__":
            class Point:  # here, where the workers' import of this script does not reach
                def __init__(self, x): self.x = x
            def make(x): return Point(x)
            dask.config.set({"distributed.scheduler.allowed-failures": 0})
            options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
            with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
                with distributed.Client(cluster) as client:
                    use(client)
    """)


@needs("distributed")
def test_the_dask_example():
    assert python(ROOT / "examples/dask_job.py").endswith("the: 5")
