import multiprocessing
import textwrap

import pytest

from tests.support import is_installed

PRELUDE = """
import multiprocessing, os, anypickle
from anypickle.workers import ProcessPoolExecutor, task, wrap_executor
context = multiprocessing.get_context({method!r})
def new_pool(workers=1, **options):
    return ProcessPoolExecutor(workers, context, **options)
"""


@pytest.fixture(params=multiprocessing.get_all_start_methods())
def method(request):
    return request.param


@pytest.fixture
def notebook(site, method):
    """Runs code in an interactive `__main__` that has `context` and `new_pool`."""
    if not is_installed("cloudpickle"):
        pytest.skip("needs cloudpickle")
    return lambda code: site.run(PRELUDE.format(method=method) + textwrap.dedent(code))


@pytest.fixture
def script(site, method):
    """The same in a script, which spawned workers import."""
    return lambda code: site.run_script(PRELUDE.format(method=method) + textwrap.dedent(code))
