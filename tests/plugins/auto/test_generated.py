"""Generated classes and graphs, loaded in another process.

For a longer run, set the range of seeds in the environment, as in SEEDS="0 20000".
"""

import json
import os

import pytest

from tests.support import needs, program

FIRST, END = map(int, os.environ.get("SEEDS", "0 300").split())
BATCH = 1000


@needs("cloudpickle")
@pytest.mark.parametrize("first", range(FIRST, END, BATCH))
def test_auto_is_right_where_pickle_is_and_never_silently_wrong(site, first):
    site.run(program("send_generated"), env={"SEEDS": f"{first} {min(first + BATCH, END)}"})
    cases = list(map(json.loads, site.run(program("judge_generated")).splitlines()))
    assert [case for case in cases if case[2] == "right" != case[3]] == []
    assert [case for case in cases if case[3].startswith("wrong")] == []
    assert sum(case[3] == "right" for case in cases) > 1.7 * (min(first + BATCH, END) - first)
