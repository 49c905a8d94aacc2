import os
import pathlib
import tempfile
import warnings

from anypickle.checkpoint import remove_tree

with tempfile.TemporaryDirectory() as name:
    os.chmod(name, 0o777)
    user, run = os.geteuid(), pathlib.Path(name, "run")
    os.seteuid(user or 65534)
    (run / "locked").mkdir(parents=True)
    (run / "locked/file").touch(), (run / "free").touch(), (run / "locked").chmod(0o500)
    with warnings.catch_warnings(record=True) as caught:
        remove_tree(run)
    os.seteuid(user)
    (aside,) = run.parent.iterdir()
    assert aside != run and os.listdir(aside) == ["locked"]
    assert str(aside) in str(caught[0].message)
