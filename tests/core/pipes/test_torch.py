import json

import pytest

from tests.support import ROOT, needs, program, python

pytestmark = [pytest.mark.engines, needs("torch", "torchdata")]

PRELUDE = """
        import copy, itertools, torch
        from torch.utils.data import DataLoader
        from torchdata.stateful_dataloader import StatefulDataLoader
        from anypickle.pipes import PipeError, profile, source
        from anypickle.pipes.torch import as_dataset
        from tests.core.pipes.loaders import workers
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
    site.run(program("ranks"))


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
    [
        {"count": 0},
        {"count": 2},
        {"count": 2, "persistent_workers": True},
        {"count": 2, "method": "spawn"},
    ],
    ids=str,
)
def test_a_stateful_data_loader_resumes_exactly(site, options):
    cuts = [3] if "method" in options else [0, 1, 4, 8, 9]
    site.run(program("stateful_data_loader"), env={"CASE": json.dumps([cuts, options])})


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


def test_a_pipe_that_is_saved_while_workers_read_it(site):
    site.run(program("saved_while_workers_read"))


def test_a_killed_run_with_dropout_and_workers_resumes_bit_for_bit(tmp_path):
    assert "the same weights" in python(ROOT / "examples/resume_torch_training.py", cwd=tmp_path)
