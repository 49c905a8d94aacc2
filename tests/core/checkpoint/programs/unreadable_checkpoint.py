import os
import tempfile

from anypickle import checkpoint
from tests.raising import raises

with tempfile.TemporaryDirectory() as folder:
    os.chmod(folder, 0o777)
    series = checkpoint.Checkpoints(folder)
    series.save(1, 1).chmod(0)
    user = os.geteuid()
    os.seteuid(user or 65534)
    with raises(PermissionError):
        checkpoint.try_load(series.path(1))
    with raises(PermissionError):
        series.load_latest()
    os.seteuid(user)
