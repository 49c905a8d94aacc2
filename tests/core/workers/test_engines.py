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
