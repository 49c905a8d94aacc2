"""The docs' recipes and their sockets, against the real libraries."""

import re
import shutil
import socket
import subprocess
import time

import pytest

from tests.support import ROOT, needs, program

pytestmark = [pytest.mark.engines, needs("cloudpickle")]

PAGE = (ROOT / "docs/recipes.md").read_text("utf-8")
RECIPES = dict(re.findall(r"^## ([\w, ]+)\n\n```python\n(.*?)^```", PAGE, re.S | re.M))
WITH_A_LIBRARY = [name for name in RECIPES if name != "InterpreterPoolExecutor"]

#: What follows a signed recipe: a message that someone without the key has written.
FORGERIES = {
    "Celery, signed": """
with raises(kombu.exceptions.DecodeError, "reads only payloads with"):
    kombu.serialization.loads(anypickle.dumps(1), "application/x-anypickle-signed", "binary")
""",
    "RQ, signed": """
rq.Queue(connection=connection, serializer=anypickle).enqueue(os.mkdir, "forged")
rq.Worker([queue], connection=connection, serializer=Messages).work(burst=True)
assert not os.path.exists("forged") and queue.failed_job_registry.count == 1
""",
}


@pytest.fixture
def redis_url(tmp_path):
    if (server := shutil.which("redis-server")) is None:
        pytest.skip("needs redis-server")
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    log = tmp_path / "redis.log"
    options = "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--logfile", log
    with subprocess.Popen([server, *options], cwd=tmp_path) as process:
        try:
            deadline = time.monotonic() + 60
            while not (log.exists() and "ready to accept" in log.read_text().lower()):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            yield f"redis://127.0.0.1:{port}"
        finally:
            process.kill()


def test_every_example_is_a_recipe():
    assert len(RECIPES) == PAGE.count("```python") == 9


def needing_its_library(name):
    return pytest.param(name, marks=needs(name.partition(",")[0].lower()))


@pytest.mark.parametrize("name", list(map(needing_its_library, WITH_A_LIBRARY)))
def test_a_recipe_runs(site, request, name):
    env = {"REDIS_URL": request.getfixturevalue("redis_url")} if "RQ" in name else {}
    site.run_script(RECIPES[name] + FORGERIES.get(name, ""), env=env | {"SIGNING_KEY": "k" * 32})


@needs("torch")
def test_torchs_files_in_a_fresh_interpreter(site):
    site.run("""
        import anypickle, torch
        class Net(torch.nn.Linear): pass
        model = Net(2, 2)
        model.doubled = lambda: 2 * model.bias
        for name, is_zip in ("zip", True), ("legacy", False):
            torch.save(model, name, anypickle, _use_new_zipfile_serialization=is_zip)
        optimizer = torch.optim.Adam(model.parameters())
        torch.save([model.state_dict(), optimizer.state_dict()], "weights", anypickle)
    """)
    site.run("""
        import sys, torch
        weights, _ = torch.load("weights")
        assert "anypickle" not in sys.modules
        import anypickle
        for name, module in ("zip", None), ("zip", anypickle), ("legacy", anypickle):
            model = torch.load(name, pickle_module=module, weights_only=False)
            assert type(model).__name__ == "Net"
            assert torch.equal(model.doubled(), 2 * weights["bias"])
    """)


@needs("loky", "joblib")
def test_loky_and_joblib_get_right_what_their_own_pickler_does_not(site):
    site.run_script(program("loky_and_joblib"), env={"LOKY_PICKLER": "anypickle"})
