"""All the parts in one job: a notebook trains over a pipe with workers, is killed, and resumes."""

import pytest

from tests.support import ROOT, needs, pip, program

pytestmark = [pytest.mark.engines, needs("nbclient", "ipykernel", "torch", "torchdata")]


def check_job(site, name):
    cells = program(name).split("# %%")
    site.run(f"""
        import os, nbclient, nbformat.v4 as v4
        def run(folder, last_step):
            os.environ.update(FOLDER=folder, LAST_STEP=str(last_step))
            notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, {cells!r})))
            nbclient.NotebookClient(notebook, timeout=110).execute()
        run("unbroken", -1)
        with raises(nbclient.exceptions.DeadKernelError):
            run("broken", 9)
        run("broken", 1)  # it would die at once if it started over
    """)
    results = {(site.folder / f"{name}.txt").read_text() for name in ("broken", "unbroken")}
    assert len(results) == 1


def test_with_the_default_backend(site):
    check_job(site, "torch_job")


@needs("jsonpickle")
def test_with_a_third_partys_backend(site):
    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", site.folder
    pip("install", *options, ROOT / "examples/jsonpickle_plugin")
    check_job(site, "jsonpickle_job")
