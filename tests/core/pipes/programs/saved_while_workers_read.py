import pytest
from torch.utils.data import DataLoader

import anypickle
import anypickle.workers.torch
from anypickle.pipes import source
from anypickle.pipes.torch import as_dataset


def loader_of(pipe, **options):
    return DataLoader(
        as_dataset(pipe), batch_size=None, num_workers=2, multiprocessing_context="fork", **options
    )


def make():
    return source(range(20)).shuffle(20, seed=1).shard()


unbroken = loader_of(make())
epochs = [list(unbroken) for _ in range(3)]

for persistent in False, True:
    pipe = make()
    loader = loader_of(pipe, persistent_workers=persistent)
    assert list(loader) == epochs[0]
    assert list(loader_of(anypickle.loads(anypickle.dumps(pipe)))) == epochs[1]

    items = iter(loader)
    for count in 5, 13:  # by the second time, the workers have read to the end
        for _ in range(count):
            next(items)
        for save in lambda: anypickle.dumps(pipe), pipe.state_dict:
            with pytest.raises(anypickle.AnypickleError, match="StatefulDataLoader"):
                save()
    assert list(items) == epochs[1][18:]
    fresh = make()
    fresh.load_state_dict(pipe.state_dict())
    assert list(loader_of(fresh)) == epochs[2]

# Sending the pipe to new workers is no save, also after a loop was left early.
for cls in DataLoader, anypickle.workers.torch.DataLoader:
    options = {"num_workers": 1, "multiprocessing_context": "spawn"}
    dataset = as_dataset(make())
    next(iter(DataLoader(dataset, num_workers=1, multiprocessing_context="fork")))
    assert sorted(cls(dataset, batch_size=None, **options)) == list(range(20))
