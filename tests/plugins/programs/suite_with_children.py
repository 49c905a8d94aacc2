import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import anypickle


def name():
    return anypickle.current_backend().name


@pytest.fixture
def early():
    return name()


def test_it(early, pickle_backend):
    seen = [early, name()]
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            seen.append(pool.apply_async(name).get(60))
        pool.join()
    with ThreadPoolExecutor() as threads:
        seen.append(threads.submit(name).result(60))
    code = "import anypickle; print(anypickle.current_backend().name)"
    seen.append(subprocess.check_output([sys.executable, "-c", code], text=True).strip())
    assert set(seen) == {pickle_backend.name}


@pytest.mark.skipif(sys.platform == "win32", reason="needs forkserver")
def test_a_later_one_without_the_fixture():
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert pool.apply_async(name).get(60) == "auto"
    pool.join()
