"""Finding the machine's other Pythons. Run as a script, it prints them for .ci/run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

#: Those whose files are in tests/stored/format1.
IN_FORMAT_1 = ("3.11", "3.12", "3.13", "3.14")
SUPPORTED = (*IN_FORMAT_1, "3.15")


def other_pythons():
    """A working interpreter for each supported version but this one, from PATH or pyenv."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    found = {}
    for version in set(SUPPORTED) - {"{}.{}".format(*sys.version_info)}:
        name = f"python{version}"
        for path in filter(None, [shutil.which(name), *pyenv.glob(f"{version}.*/bin/{name}")]):
            # A pyenv shim is on PATH even when its version is not selected.
            if subprocess.run([path, "-c", ""], capture_output=True, timeout=60).returncode == 0:
                found[version] = str(path)
                break
    return dict(sorted(found.items()))


if __name__ == "__main__":
    for version, path in other_pythons().items():
        print(version, path)
