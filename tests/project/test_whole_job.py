"""All the parts in one job: a notebook trains over a pipe with workers, is killed, and resumes."""

import pytest

from tests.support import ROOT, needs, pip

pytestmark = [pytest.mark.engines, needs("nbclient", "ipykernel", "torch", "torchdata")]

DEFINITIONS = """
import multiprocessing, os, signal, torch
import anypickle
from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source
from anypickle.pipes.torch import as_dataset
from anypickle.workers import ProcessPoolExecutor
from torchdata.stateful_dataloader import StatefulDataLoader

class Points:
    def __len__(self): return 24
    def __getitem__(self, index): return torch.tensor([index / 24, 1.0])

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(2))
    def forward(self, batch): return batch @ self.weight

pipe = source(Points()).shuffle(8, seed=1).shard().map(lambda x, rng: x + rng.random(), seed=2)
loader = StatefulDataLoader(
    as_dataset(pipe), 4, num_workers=2, multiprocessing_context="spawn", persistent_workers=True
)
"""
TRAINING = """
series = Checkpoints(FOLDER, keep=2)
model = Model()
state = {"model": model, "optimizer": torch.optim.Adam(model.parameters(), 0.1), "loader": {}}
state, step = series.load_latest() or (state, 0)
loader.load_state_dict(state["loader"])
while step < 15:
    for batch in loader:
        state["optimizer"].zero_grad()
        (state["model"](batch) - batch.sum(1)).square().mean().backward()
        state["optimizer"].step()
        step += 1
        if step == LAST_STEP:
            for worker in multiprocessing.active_children():
                worker.kill()
            os.kill(os.getpid(), signal.SIGKILL)
        series.save({**state, "loader": loader.state_dict()}, step)
        if step == 15:
            break
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    score = pool.submit(lambda model: model(Points()[3]).item(), state["model"]).result(90)
open(FOLDER + ".txt", "w").write(repr((score, state["model"].weight.tolist())))
"""
# jsonpickle takes neither functions nor tensors, so it gets the pipe's state and plain numbers.
WITH_JSONPICKLE = """
import math, os, signal, anypickle
from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source
from anypickle.workers import ProcessPoolExecutor

pipe = source(range(24)).shuffle(8, seed=1).map(lambda x, rng: x + rng.random(), seed=2).batch(4)
series, mean, step = Checkpoints(FOLDER), 0.0, 0
with anypickle.backend("jsonpickle"), ProcessPoolExecutor(2) as pool:
    if latest := series.load_latest():
        (mean, position), step = latest
        pipe.load_state_dict(position)
    for epoch in range(pipe.epoch, 3):
        for batch in pipe:
            mean, step = 0.9 * mean + sum(pool.map(math.sqrt, batch, timeout=60)), step + 1
            if step == LAST_STEP:
                pool.shutdown()
                os.kill(os.getpid(), signal.SIGKILL)
            series.save((mean, pipe.state_dict()), step)
open(FOLDER + ".txt", "w").write(repr((mean, step)))
"""


def check_job(site, *cells):
    site.run(f"""
        import nbclient, nbformat.v4 as v4
        def run(folder, last_step):
            cells = f"FOLDER, LAST_STEP = {{folder!r}}, {{last_step}}", *{cells!r}
            notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, cells)))
            nbclient.NotebookClient(notebook, timeout=110).execute()
        run("unbroken", None)
        with raises(nbclient.exceptions.DeadKernelError):
            run("broken", 9)
        run("broken", 1)  # it would die at once if it started over
    """)
    results = {(site.folder / f"{name}.txt").read_text() for name in ("broken", "unbroken")}
    assert len(results) == 1


def test_with_the_default_backend(site):
    check_job(site, DEFINITIONS, TRAINING)


@needs("jsonpickle")
def test_with_a_third_partys_backend(site):
    options = "--no-deps", "--no-build-isolation", "--no-index", "--target", site.folder
    pip("install", *options, ROOT / "examples/jsonpickle_plugin")
    check_job(site, WITH_JSONPICKLE)
