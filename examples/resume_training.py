"""A training loop that is killed again and again, and ends as an unbroken one does."""

import os
import subprocess
import sys
import tempfile

from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source

EPOCHS = 3


def noisy_example(number, rng):
    x = number / 100
    return x, 3 * x + 1 + rng.gauss(0, 0.1)


def train(folder, steps_to_live):
    series = Checkpoints(folder, keep=2)
    pipe = source(range(100)).shuffle(30, seed=7).map(noisy_example, seed=1).batch(8)
    # The pipe is saved with the weights, and knows its epoch and its place in it.
    (pipe, slope, bias), step = series.load_latest() or ((pipe, 0.0, 0.0), 0)
    for _ in range(pipe.epoch, EPOCHS):
        for batch in pipe:
            errors = [(slope * x + bias - y, x) for x, y in batch]
            slope -= sum(error * x for error, x in errors) / len(batch)
            bias -= sum(error for error, _ in errors) / len(batch)
            step, steps_to_live = step + 1, steps_to_live - 1
            if steps_to_live == 0:
                os._exit(9)  # no cleanup, and this step's work is lost
            series.save((pipe, slope, bias), step)
    print(f"slope {slope}, bias {bias}")


def run(folder, steps_to_live):
    command = [sys.executable, __file__, folder, str(steps_to_live)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60)


def main():
    with tempfile.TemporaryDirectory() as unbroken, tempfile.TemporaryDirectory() as broken:
        expected, kills = run(unbroken, -1).stdout, 0
        while (done := run(broken, 14)).returncode == 9:
            kills += 1
    assert kills > 0
    assert done.stdout == expected != ""
    print(f"Killed {kills} times, it ended with the same weights: {expected}", end="")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        train(sys.argv[1], int(sys.argv[2]))
    else:
        main()
