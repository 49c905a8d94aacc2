"""Runs a command with Java on its path. If there is none, conda-forge's goes into FOLDER.

python tests/with_java.py FOLDER COMMAND...
"""

import os
import shutil
import subprocess
import sys

if __name__ == "__main__":
    folder, *command = sys.argv[1:]
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        if not os.path.exists(folder):
            if not shutil.which("micromamba"):
                sys.exit("Spark needs Java 17 or later. Install it, or micromamba, which gets it.")
            options = "--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"
            subprocess.run(
                ["micromamba", "create", *options, "openjdk=17"], check=True, timeout=900
            )
        os.environ["PATH"] += os.pathsep + os.path.join(folder, "bin")
    sys.exit(subprocess.run(command, timeout=900).returncode)
