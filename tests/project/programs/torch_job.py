import multiprocessing
import os
import pathlib
import signal

import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source
from anypickle.pipes.torch import as_dataset
from anypickle.workers import ProcessPoolExecutor

FOLDER, LAST_STEP = os.environ["FOLDER"], int(os.environ["LAST_STEP"])


class Points:
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return torch.tensor([index / 24, 1.0])


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(2))

    def forward(self, batch):
        return batch @ self.weight


pipe = source(Points()).shuffle(8, seed=1).shard().map(lambda x, rng: x + rng.random(), seed=2)
loader = StatefulDataLoader(
    as_dataset(pipe), 4, num_workers=2, multiprocessing_context="spawn", persistent_workers=True
)

# %%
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
pathlib.Path(FOLDER + ".txt").write_text(repr((score, state["model"].weight.tolist())))
