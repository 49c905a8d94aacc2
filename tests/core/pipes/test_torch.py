import pytest

from tests.support import needs

pytestmark = [pytest.mark.engines, needs("torch", "torchdata")]

PRELUDE = """
        import copy, itertools, torch
        from torch.utils.data import DataLoader
        from torchdata.stateful_dataloader import StatefulDataLoader
        from anypickle.pipes import PipeError, profile, source
        from anypickle.pipes.torch import as_dataset
        def workers(count, method="fork", **options):
            if count:
                options.update(multiprocessing_context=method, timeout=90)
            return dict(batch_size=None, num_workers=count, **options)
"""


@pytest.mark.parametrize("persistent", [False, True])
def test_spawned_workers_lose_and_double_nothing(site, persistent):
    site.run(
        PRELUDE
        + f"""
        pipe = source(range(21)).shuffle(8).shard().map(lambda n: -n)
        next(iter(pipe))
        dataset = as_dataset(pipe)
        loader = DataLoader(dataset, **workers(2, "spawn", persistent_workers={persistent}))
        epochs = [list(loader), list(loader)]
        assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(-20, 1))
        dataset.set_epoch(0)
        assert epochs[1] != epochs[0] == list(loader)
    """
    )


def test_ranks(site):
    site.run(
        PRELUDE
        + """
        import os
        def epochs_of(rank, marked):
            pipe = source(range(25)).shuffle(8, seed=1)
            pipe = pipe.shard().shuffle(3) if marked else pipe
            if rank:
                next(iter(pipe))
            loader = DataLoader(as_dataset(pipe, rank=rank, world_size=2), **workers(2 * rank))
            return [list(loader), list(loader)]
        for marked in False, True:
            for ours, theirs in zip(epochs_of(0, marked), epochs_of(1, marked)):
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
    """
    )


def test_the_rank_of_torch_distributed_reaches_a_spawned_worker(site):
    site.run(
        PRELUDE
        + """
        from torch.testing._internal.distributed.fake_pg import FakeStore
        dataset = as_dataset(source(range(7)))
        torch.distributed.init_process_group("fake", rank=1, world_size=3, store=FakeStore())
        assert list(DataLoader(dataset, **workers(1, "spawn"))) == [1, 4]
    """
    )


def test_a_state_that_was_loaded_is_resumed_once(site):
    site.run(
        PRELUDE
        + """
        def make(): return source(range(20)).shard().shuffle(5, seed=2)
        pipe = make()
        items = iter(pipe)
        head = list(itertools.islice(items, 7))
        for count, method in (0, None), (2, "fork"), (2, "spawn"):
            resumed = make()
            loader = DataLoader(as_dataset(resumed), **workers(count, method))
            resumed.load_state_dict(pipe.state_dict())
            assert sorted(head + list(loader)) == sorted(loader) == list(range(20))
    """
    )


@pytest.mark.parametrize(
    "options",
    ["workers(0)", "workers(2)", "workers(2, persistent_workers=True)", "workers(2, 'spawn')"],
)
def test_a_stateful_data_loader_resumes_exactly(site, options):
    cuts = [3] if "spawn" in options else [0, 1, 4, 8, 9]
    site.run(
        PRELUDE
        + f"""
        def jitter(n, rng): return n + rng.random()
        def make():
            pipe = source(range(16)).shuffle(5).shard().map(jitter, rng=True)
            return StatefulDataLoader(as_dataset(pipe.batch(2)), **{options})
        for cut in {cuts}:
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
    """
    )


def test_profile_labels_torchs_profiler(site):
    site.run(
        PRELUDE
        + """
        pipe = source([1]).map(abs)
        with torch.profiler.profile() as recorded, profile(pipe, label_torch=True):
            list(pipe)
        assert "Map(fn=abs)" in {event.name for event in recorded.events()}
    """
    )
