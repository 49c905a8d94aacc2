"""Whatever the standard executor delivers, ours delivers."""

import concurrent.futures as cf
import multiprocessing
import pickle

import pytest

from anypickle.workers import ProcessPoolExecutor
from tests.core.workers import jobs
from tests.support import needs

SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(scope="module")
def pools():
    with cf.ProcessPoolExecutor(1, SPAWN) as bare, ProcessPoolExecutor(1, SPAWN) as ours:
        yield bare, ours


@needs("numpy")
@pytest.mark.parametrize("size", [3, 10_000])
@pytest.mark.parametrize("kind", [float, object])
def test_a_read_only_array(pools, pickle_backend, size, kind):
    import numpy

    array = numpy.arange(size).astype(kind)
    array.flags.writeable = False
    bare, ours = (pool.submit(jobs.is_writable, array).result(60) for pool in pools)
    assert ours == bare or (kind is object and pickle.DEFAULT_PROTOCOL == 5)
    assert pools[1].submit(jobs.echo, array).result(60).tolist() == array.tolist()


@pytest.mark.engines
@needs("torch")
def test_a_tensor_keeps_its_sign_and_attributes(site):
    site.run("""
        import torch
        from anypickle.workers import ProcessPoolExecutor
        lazy, marked = torch.tensor([1 + 2j]).conj(), torch.ones(1)
        marked.unit = "m"
        with ProcessPoolExecutor(1) as pool:
            for tensor in lazy, lazy.imag:
                assert pool.submit(lambda x: x.tolist(), tensor).result(60) == tensor.tolist()
            assert pool.submit(torch.conj, lazy + 0).result(60).tolist() == [1 + 2j]
            assert pool.submit(lambda x: x, marked).result(60).unit == "m"
            assert [pool.submit(lambda: marked.add_(1).item()).result(60) for _ in "ab"] == [2, 3]
    """)


@needs("cloudpickle")
def test_a_module_that_is_registered_with_cloudpickle_goes_by_value(site):
    site.write("scoring.py", "def score(n): return 'new'")
    site.run("""
        import anypickle, cloudpickle, concurrent.futures as cf, scoring
        from anypickle.workers import wrap_executor
        cloudpickle.register_pickle_by_value(scoring)
        with wrap_executor(cf.ProcessPoolExecutor(1)) as pool, anypickle.backend("cloudpickle"):
            assert pool.submit(scoring.score, 1).result(60) == "new"
            scoring.score.__code__ = (lambda n: "newer").__code__
            assert pool.submit(scoring.score, 1).result(60) == "newer"
    """)
