import traceback

import torch

import anypickle
from tests.core.workers import jobs
from tests.core.workers.pools import loader_of
from tests.raising import raises


class Refusal(jobs.Picky):
    pass


def refuse():
    raise Refusal(7, detail="why")


def needs_grad():
    return torch.ones(1, requires_grad=True) * 2


makers = [refuse, jobs.locked, jobs.Unloadable, needs_grad, int, int, int, int]
batches = iter(loader_of(makers, batch_size=None, collate_fn=lambda make: make()))
with raises(Refusal) as caught:
    next(batches)
text = "".join(traceback.format_exception(caught.error))
assert caught.error.detail == "why" and "in refuse" in text and "worker process 0" in text
with raises(anypickle.DumpError, "batch['guard']"):
    next(batches)
with raises(anypickle.LoadError, "no number"):
    next(batches)
with raises(anypickle.DumpError, "batch: a tensor's graph", "detach"):
    next(batches)
assert list(batches) == [0] * 4
batches = iter(loader_of([5], batch_size=None, sampler=[jobs.Unloadable(), 0]))
with raises(anypickle.LoadError, "no number"):
    next(batches)
assert list(batches) == [5]
with raises(RuntimeError, "DataLoader worker"):
    list(loader_of([jobs.die], batch_size=None, collate_fn=lambda f: f(), num_workers=1))
