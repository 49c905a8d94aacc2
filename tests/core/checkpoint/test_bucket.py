"""Against a real S3 server, which runs on this machine."""

import os
import subprocess
import sys

import pytest

from tests.support import needs, program

pytestmark = [pytest.mark.engines, needs("moto", "s3fs", "numpy")]

SERVER = """
import sys, moto.server
server = moto.server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
server.stop()
"""


@pytest.fixture
def endpoint():
    """In a process of its own, which ends when its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], text=True, **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"


def test_a_run_in_a_bucket_survives_failed_and_killed_uploads(site, endpoint):
    env = {"ENDPOINT": endpoint, "AWS_EC2_METADATA_DISABLED": "true"}
    assert float(site.run_script(program("bucket_run"), env=env)) < 0.25
    assert os.listdir(site.folder) == ["script.py"]
