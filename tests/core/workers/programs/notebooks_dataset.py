import torch
from torch.utils.data import get_worker_info

import anypickle
from tests.core.workers.jobs import Witness
from tests.core.workers.pools import context, loader_of

offset = None


class Batch:
    def __init__(self, values):
        self.values, self.witness = torch.tensor(values), Witness()


class Numbers(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform, self.reads = transform, torch.zeros(8)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        assert get_worker_info().dataset is self
        self.reads[index] += 1
        return self.transform(index) + offset


def set_up(worker):
    global offset
    offset = 100 * worker


data = Numbers(lambda n: 2 * n)
data.reads.share_memory_()
loader = loader_of(data, batch_size=2, collate_fn=lambda b: Batch(b), worker_init_fn=set_up)
batches = list(loader)
assert [b.values.tolist() for b in batches] == [[0, 2], [104, 106], [8, 10], [112, 114]]
assert all(type(batch) is Batch and batch.values.is_shared() for batch in batches)
assert batches[0].witness.seen == (anypickle.current_backend().name,)
assert data.reads.tolist() == [1] * 8
assert loader.dataset is data and loader.multiprocessing_context is context
assert isinstance(loader, torch.utils.data.DataLoader) and len(loader) == 4
