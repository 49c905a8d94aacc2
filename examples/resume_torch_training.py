"""A torch run with dropout and two workers is killed, and ends bit for bit as an unbroken one.

Needs torch and torchdata.
"""

import os
import signal
import subprocess
import sys
import tempfile

import anypickle
from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source

EPOCHS = 3


def noisy_example(number, rng):
    # Randomness in a worker comes from the pipe's `rng`: a worker's own generators are not saved.
    return number / 40, 3 * number / 40 + rng.gauss(0, 0.1)


def train(folder, last_step):
    import torch
    from torch import nn
    from torchdata.stateful_dataloader import StatefulDataLoader

    from anypickle.pipes.torch import as_dataset

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, 8), nn.Dropout(0.5), nn.Linear(8, 1)).double()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    pipe = source(range(40)).shuffle(40, seed=7).shard().map(noisy_example, seed=1)
    # With a generator of its own, the loader draws nothing from the one that dropout uses.
    loader = StatefulDataLoader(as_dataset(pipe), 4, num_workers=2, generator=torch.Generator())
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    series = Checkpoints(folder, keep=2)
    saved, step = series.load_latest() or (None, 0)
    if saved:
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["generator"])  # on GPUs, also torch.cuda.set_rng_state_all

    for epoch in range(saved["epoch"] if saved else 0, EPOCHS):
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x[:, None]), y[:, None]).backward()
            optimizer.step()
            step += 1
            if step == last_step:
                os.kill(os.getpid(), signal.SIGKILL)  # this step's work is lost
            state = {name: part.state_dict() for name, part in parts.items()}
            series.save({**state, "epoch": epoch, "generator": torch.get_rng_state()}, step)
    print(anypickle.fingerprint([each.detach() for each in model.parameters()]))


def run(folder, last_step=-1):
    command = [sys.executable, __file__, folder, str(last_step)]
    return subprocess.run(command, stdout=subprocess.PIPE, timeout=120)


def main():
    with tempfile.TemporaryDirectory() as unbroken, tempfile.TemporaryDirectory() as broken:
        for last_step in 11, 25:  # at the end of an epoch, and in the midst of one
            assert run(broken, last_step).returncode == -signal.SIGKILL
        assert run(broken).stdout == run(unbroken).stdout != b""
    print("Killed twice, it ended with the same weights.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(sys.argv[1], int(sys.argv[2]))
    else:
        main()
