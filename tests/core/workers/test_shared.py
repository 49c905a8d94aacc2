"""`shared`: one read-only copy of an object's arrays for all local workers."""

import contextlib
import os
import sys

import pytest

import anypickle
from anypickle.workers import shared
from tests.support import needs

pytestmark = needs("numpy")

PRELUDE = """
        import anypickle, multiprocessing, numpy, os
        from anypickle.workers import ProcessPoolExecutor, get_context, shared
        def run(*call): return pool.submit(*call).result(60)
"""


def test_a_task_gets_the_object_as_it_was_and_cannot_write(site, method):
    site.run(f"""{PRELUDE}
        data = {{"name": "a", "rows": numpy.arange(4.0)}}
        context = multiprocessing.get_context({method!r})
        with ProcessPoolExecutor(1, context) as pool, shared(data) as handle:
            data["rows"][:] = 0
            assert run(lambda d: (d["name"], d["rows"].sum()), handle) == ("a", 6)
            with raises(ValueError, "read-only"):
                run(lambda d: d["rows"].fill(1), handle)
            with get_context({method!r}).Pool(1) as other:
                assert other.map(lambda d: d["rows"].sum(), [handle] * 2) == [6, 6]
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_worker_has_no_copy_of_its_own(site):
    site.run(f"""{PRELUDE}
        def own_megabytes(array):
            assert array.sum() == len(array)
            return int(open("/proc/self/status").read().split("RssAnon:")[1].split()[0]) / 1024
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            before = run(own_megabytes, numpy.ones(1))
            with shared(numpy.ones(8_000_000)) as handle:
                assert run(own_megabytes, handle) < before + 8
    """)


@needs("pandas")
def test_a_frame(site):
    site.run(f"""{PRELUDE}
        import pandas
        frame = pandas.DataFrame({{"x": [1.0, 2.0], "name": ["a", "b"]}})
        with ProcessPoolExecutor(1) as pool, shared(frame) as handle:
            assert run(lambda f: f.copy(), handle).equals(frame)
            with raises(ValueError, "read-only"):
                run(lambda f: f.iloc.__setitem__((0, 0), 5.0), handle)
    """)


@pytest.mark.engines
@needs("torch")
def test_a_tensor(site):
    site.run(f"""{PRELUDE}
        import torch
        with ProcessPoolExecutor(1) as pool, shared(torch.ones(3)) as handle:
            with raises(RuntimeError, "Inplace update"):
                run(lambda t: t.add_(1), handle)
            assert run(lambda t: float(t.sum()), handle) == 3
    """)


def test_it_ends_with_its_block_also_after_an_exception():
    with contextlib.suppress(KeyError), shared([1]) as handle:
        payload = anypickle.dumps(handle)
        assert anypickle.loads(payload) == [1]
        raise KeyError
    with pytest.raises(anypickle.LoadError, match="block ended"):
        anypickle.loads(payload)
    with pytest.raises(anypickle.DumpError, match="outside"):
        anypickle.dumps(handle)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux opens a file that has no name")
def test_a_killed_owner_leaves_nothing(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("temporary")
    code = "\n        with shared(numpy.ones(3)): os._exit(0)"
    site.run(PRELUDE + code, env={"TMPDIR": str(folder)})
    assert os.listdir(folder) == []
