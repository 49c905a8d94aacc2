"""A run that saves to an S3 server on this machine, with failed and killed uploads."""

import json
import os
import resource
import signal
import subprocess
import sys

import numpy
import s3fs

from anypickle import checkpoint

options = {"endpoint_url": os.environ["ENDPOINT"], "key": "test", "secret": "test"}
series = checkpoint.Checkpoints("s3://bucket/lr[1]", keep=2, storage_options=options)
weights = numpy.arange(4_000_000.0)


def halfway(action):
    return lambda done, total: done > total * 0.7 and action()


if sys.argv[1:] == ["killed"]:
    series.save(-weights, 3, progress=halfway(lambda: os.kill(os.getpid(), signal.SIGKILL)))
if sys.argv[1:] == ["other writer"]:
    series.save("newer", 4)
    sys.exit()

system = s3fs.S3FileSystem(**options)
system.mkdir("bucket")
assert series.load_latest() is None
with raises(FileNotFoundError, "bucket 'bukcet'"):  # noqa: F821
    checkpoint.Checkpoints("s3://bukcet/run", storage_options=options).load_latest()
with raises(FileNotFoundError, "bucket 'bukcet'"):  # noqa: F821
    checkpoint.try_load("s3://bukcet/last", storage_options=options)
for step in range(4):
    series.save(weights + step, step, metadata={"step": step}, compress=step == 2)
assert series.steps() == [2, 3]
assert checkpoint.read_metadata(series.path(3), storage_options=options) == {"step": 3}

with raises(ZeroDivisionError):  # noqa: F821
    series.save(-weights, 3, progress=halfway(lambda: 1 / 0))
assert system.list_multipart_uploads("bucket") == []
assert subprocess.run([sys.executable, __file__, "killed"], timeout=100).returncode == -9
loaded, step = series.load_latest()
assert step == 3 and numpy.array_equal(loaded, weights + 3)

subprocess.run([sys.executable, __file__, "other writer"], timeout=100, check=True)
assert series.load_latest() == ("newer", 4)
assert checkpoint.try_load("s3://bucket/absent", "default", storage_options=options) == "default"

large = numpy.ones(40_000_000)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
checkpoint.save(large, "s3://bucket/large", storage_options=options)
growth = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
print(json.dumps(growth / large.nbytes))
