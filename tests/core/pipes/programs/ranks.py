import os

from torch.utils.data import DataLoader

from anypickle.pipes import PipeError, source
from anypickle.pipes.torch import as_dataset
from tests.core.pipes.loaders import workers
from tests.raising import raises


def epochs_of(rank, marked):
    pipe = source(range(25)).shuffle(8, seed=1)
    pipe = pipe.shard().shuffle(3) if marked else pipe
    if rank:
        next(iter(pipe))
    loader = DataLoader(as_dataset(pipe, rank=rank, world_size=2), **workers(2 * rank))
    return [list(loader), list(loader)]


for marked in False, True:
    for ours, theirs in zip(epochs_of(0, marked), epochs_of(1, marked), strict=False):
        assert sorted(ours + theirs) == list(range(25)) and len(ours) == 13

numbers = source(range(5))
for pipe, words in [
    (numbers.shuffle().shard(), "no seed"),
    (numbers.shuffle(), "no seed"),
    (numbers.map(max, rng=True).filter(bool), "no seed"),
    (numbers.shard(2, 0), "of its own"),
    (numbers.shard().shard(), "exactly one"),
    (numbers.shard().concat(source([1])), "exactly one"),
]:
    with raises(PipeError, words):
        as_dataset(pipe, rank=0, world_size=2)
with raises(ValueError, "both"):
    as_dataset(numbers, rank=2, world_size=2)
os.environ.update(RANK="1", WORLD_SIZE="2")
assert (list(as_dataset(numbers)), len(as_dataset(numbers))) == ([1, 3], 2)
