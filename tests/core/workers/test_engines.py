"""A Jupyter kernel, joblib, loky and Dask."""

import textwrap

import pytest

from tests.support import ROOT, by_value_backends, needs, program, python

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
    site.run_script(program("joblib_script"))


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
    site.run_script(program("dask_cluster"))


@needs("distributed")
def test_the_dask_example():
    assert python(ROOT / "examples/dask_job.py").endswith("the: 5")


AUTORELOAD = [
    "%load_ext autoreload\n%autoreload 2",
    """
    import distributed, multiprocessing, os, pathlib, sys, time
    from anypickle.workers import ProcessPoolExecutor, wrap_executor
    options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
    client = distributed.Client(distributed.LocalCluster(n_workers=1, **options))
    sys.path.insert(0, os.path.abspath("private"))  # which Dask's worker never hears of
    import helpers
    from helpers import Box, function
    box, pools = Box(), [wrap_executor(client.get_executor())]
    pools += [ProcessPoolExecutor(1, multiprocessing.get_context(m)) for m in ("fork", "spawn")]
    def check(*expected):
        for pool in pools:
            calls = function, box.method, helpers.constant, lambda: helpers.CONSTANT
            assert [pool.submit(call).result(60) for call in calls] == list(expected), pool
    def edit(old, new):
        path = pathlib.Path("private/helpers.py")
        later = path.stat().st_mtime + 2
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, (later, later))
    """,
    "check(1, 2, 3, 3); edit('1', '10')",
    "check(10, 2, 3, 3); edit('2', '20')",
    "check(10, 20, 3, 3); edit('3', '30')",
    "check(10, 20, 30, 30); [pool.shutdown() for pool in pools]; client.shutdown()",
]


@needs("nbclient", "ipykernel", "distributed")
def test_autoreload_reaches_running_pools_and_a_dask_cluster(site):
    helpers = """
        CONSTANT = 3
        def function(): return 1
        def constant(): return CONSTANT
        class Box:
            def method(self): return 2
    """
    site.write("private/helpers.py", helpers)
    site.run(f"""
        import nbclient, nbformat.v4 as v4
        cells = list(map(v4.new_code_cell, {list(map(textwrap.dedent, AUTORELOAD))!r}))
        nbclient.NotebookClient(v4.new_notebook(cells=cells), timeout=90).execute()
    """)
