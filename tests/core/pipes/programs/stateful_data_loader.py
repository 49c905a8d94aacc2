import copy
import itertools
import json
import os

from torchdata.stateful_dataloader import StatefulDataLoader

from anypickle.pipes import source
from anypickle.pipes.torch import as_dataset
from tests.core.pipes.loaders import workers

cuts, options = json.loads(os.environ["CASE"])


def jitter(n, rng):
    return n + rng.random()


def make():
    pipe = source(range(16)).shuffle(5).shard().map(jitter, rng=True)
    return StatefulDataLoader(as_dataset(pipe.batch(2)), **workers(**options))


for cut in cuts:
    loader = make()
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, cut))
    state = copy.deepcopy(loader.state_dict())
    # This loader goes straight on to the next epoch, if it saw the last one end.
    expected = [list(batches), list(loader)][cut > 8 :]
    resumed = make()
    resumed.load_state_dict(state)
    assert [list(resumed) for _ in expected] == expected, cut
