"""A batch of new processes for the price of one interpreter's start.

A launcher imports libraries and then only forks. Like a fresh interpreter, a child has never seen
a test's objects, but it need not spend a tenth of a second on imports.
"""

import atexit
import gc
import importlib.util
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ANYPICKLE = ("anypickle", "anypickle._backends.hooks", "anypickle_plugins.auto._dispatch")
PYTEST = ("pytest", "_pytest.junitxml", "_pytest.unittest", "importlib.metadata", "pdb")


class Launcher:
    def __init__(self, root, modules):
        self._folder = tempfile.TemporaryDirectory(prefix="launcher-")
        self._process = subprocess.Popen(
            [sys.executable, "-c", "exec(__import__('tests.launcher').launcher.serve())", *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=root,
        )
        atexit.register(self._close)

    def run(self, code, stdin, env, cwd, timeout):
        """Run `code` as `python -c` does. Return the exit code, the output and the errors."""
        files = [Path(self._folder.name, name) for name in ("in", "out", "err")]
        for file, data in zip(files, (stdin, b"", b""), strict=True):
            file.write_bytes(data)
        pickle.dump((code, files, env, cwd or os.getcwd(), timeout), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout), files[1].read_bytes(), files[2].read_bytes()

    def _close(self):
        self._process.kill()
        self._process.communicate()
        self._folder.cleanup()


def serve():
    """Fork for each request. Only a child returns, with the code that it is to run."""
    for name in filter(importlib.util.find_spec, sys.argv[1:]):
        importlib.import_module(name)
    del sys.argv[1:]
    gc.freeze()  # or each child would go over all that at its exit
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    while requests.peek():
        code, files, env, cwd, timeout = pickle.load(requests)
        if (child := os.fork()) == 0:
            break
        pickle.dump(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), replies)
    else:
        sys.exit()
    requests.close()
    replies.close()
    signal.alarm(timeout)
    for number, path in enumerate(files):
        with open(path, "ab" if number else "rb") as file:
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    sys.path[1:1] = env["PYTHONPATH"].split(os.pathsep)
    # A test may write a module anew within one second. pytest's runs need their cache of plugins.
    sys.dont_write_bytecode = "pytest.main" not in code
    sys.path_importer_cache.pop(os.getcwd(), None)
    del sys.modules["tests"], sys.modules[__name__]  # a child may have its own package of tests
    return code
