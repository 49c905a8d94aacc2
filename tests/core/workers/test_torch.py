import pytest

from tests.support import by_value_backends, needs

pytestmark = [pytest.mark.engines, needs("torch")]

PRELUDE = """
        import threading, torch, traceback
        from torch.utils.data import IterableDataset, get_worker_info
        from anypickle.workers.torch import DataLoader
        from tests.core.workers import jobs
        from tests.core.workers.jobs import Witness
        def loader_of(data, **options):
            options = {"num_workers": 2, "timeout": 90, **options}
            return DataLoader(data, multiprocessing_context=context, **options)
"""
fork_and_spawn = pytest.mark.parametrize("method", ["fork", "spawn"])


@fork_and_spawn
@by_value_backends
def test_a_notebooks_dataset_functions_and_batches(notebook, capable_backend):
    notebook(
        PRELUDE
        + """
        offset = None
        class Batch:
            def __init__(self, values):
                self.values, self.witness = torch.tensor(values), Witness()
        class Numbers(torch.utils.data.Dataset):
            def __init__(self, transform): self.transform, self.reads = transform, torch.zeros(8)
            def __len__(self): return 8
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
    """
    )


@fork_and_spawn
def test_persistent_workers_follow_the_backend_of_each_epoch(notebook):
    notebook(
        PRELUDE
        + """
        class Stream(IterableDataset):
            def __iter__(self): yield jobs.in_force(), os.getpid()
        loader, pids = loader_of(Stream(), batch_size=None, persistent_workers=True), set()
        for name in "auto", "pickle", "cloudpickle":
            with anypickle.backend(name):
                rows = list(loader)
            assert [row[0] for row in rows] == [f"<backend {name!r}>"] * 2, rows
            pids |= {row[1] for row in rows}
        assert len(pids) == 2
    """
    )


@fork_and_spawn
def test_a_bad_batch_is_an_error_in_its_turn(notebook):
    notebook(
        PRELUDE
        + """
        class Refusal(jobs.Picky): pass
        def refuse(): raise Refusal(7, detail="why")
        def needs_grad(): return torch.ones(1, requires_grad=True) * 2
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
    """
    )


@pytest.mark.parametrize("method", ["spawn"])
def test_a_dataset_that_cannot_travel(notebook):
    notebook(
        PRELUDE
        + """
        with raises(anypickle.DumpError, "dataset[0]['guard']"):
            iter(loader_of([jobs.locked()]))
        with raises(anypickle.LoadError, "no number"):
            next(iter(loader_of([jobs.Unloadable()], num_workers=1)))
        assert len(list(DataLoader([jobs.locked()], collate_fn=len))) == 1
    """
    )


@fork_and_spawn
def test_it_gives_the_batches_that_torch_gives(notebook):
    notebook(
        PRELUDE
        + """
        data = torch.utils.data.TensorDataset(torch.arange(20))
        def batches(cls, **options):
            generator = torch.Generator().manual_seed(1)
            return [b.tolist() for (b,) in cls(data, 3, True, generator=generator, **options)]
        assert batches(torch.utils.data.DataLoader) == batches(
            DataLoader, num_workers=2, multiprocessing_context=context.get_start_method()
        )
        with new_pool() as pool:  # which shares tensors as the standard one does
            pool.submit(lambda tensor: tensor.zero_(), data.tensors[0]).result(90)
            weights = torch.zeros(2)  # but a function's global is no argument
            assert pool.submit(lambda: weights.add_(1).tolist()).result(90) == [1, 1]
        assert not data.tensors[0].any() and not weights.any()
    """
    )
