"""jsonpickle takes neither functions nor tensors, so it gets the pipe's state and numbers."""

import math
import os
import pathlib
import signal

import anypickle
from anypickle.checkpoint import Checkpoints
from anypickle.pipes import source
from anypickle.workers import ProcessPoolExecutor

FOLDER, LAST_STEP = os.environ["FOLDER"], int(os.environ["LAST_STEP"])
pipe = source(range(24)).shuffle(8, seed=1).map(lambda x, rng: x + rng.random(), seed=2).batch(4)
series, mean, step = Checkpoints(FOLDER), 0.0, 0
with anypickle.backend("jsonpickle"), ProcessPoolExecutor(2) as pool:
    if latest := series.load_latest():
        (mean, position), step = latest
        pipe.load_state_dict(position)
    for _ in range(pipe.epoch, 3):
        for batch in pipe:
            mean, step = 0.9 * mean + sum(pool.map(math.sqrt, batch, timeout=60)), step + 1
            if step == LAST_STEP:
                pool.shutdown()
                os.kill(os.getpid(), signal.SIGKILL)
            series.save((mean, pipe.state_dict()), step)
pathlib.Path(FOLDER + ".txt").write_text(repr((mean, step)))
