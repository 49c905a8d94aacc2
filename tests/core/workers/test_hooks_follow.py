import pytest

from tests.support import needs, program

pytestmark = needs("cloudpickle")


def test_every_way_out_of_a_script(script):
    script(program("every_way_out"))


def test_every_way_out_of_a_notebook(notebook):
    notebook(program("every_way_out"))


def test_a_global_hook_that_the_workers_set_too_runs_once_beside_their_own(script):
    script("""
        class Counted(anypickle.Serializable): pass
        def count(obj, state): return {"count": (state or {}).get("count", 0) + 1}
        anypickle.set_global_state_hook(count)
        def set_own():
            anypickle.set_global_state_hook(None)
            anypickle.set_global_state_hook(lambda obj, state: {**state, "own": True})
        if __name__ == "__main__":
            with new_pool() as pool, new_pool(initializer=set_own) as other:
                assert vars(pool.submit(Counted).result(60)) == {"count": 1}
                assert vars(other.submit(Counted).result(60)) == {"count": 1, "own": True}
    """)


@pytest.mark.engines
@needs("torch")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_batches_of_persistent_workers_follow_each_epochs_hooks(notebook):
    notebook("""
        class Client(anypickle.Serializable):
            def __init__(self, _): self.token = "secret"
        loader = loader_of([0], num_workers=1, collate_fn=Client, persistent_workers=True)
        with anypickle.state_hook(lambda obj, state: {"token": None}):
            assert [each.token for each in loader] == [None]
        assert [each.token for each in loader] == ["secret"]
        anypickle.set_global_state_hook(lambda obj, state: {"token": "global"})
        assert [each.token for each in loader] == ["global"]
    """)
