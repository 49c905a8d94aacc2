import collections
import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import TIMEOUT, needs, plugin_source

TARGETS = """
    import os, threading
    print("noise from the import")
    class FailsToLoad:
        def __reduce__(self): return int, ("not a number",)
    class Crashes:
        def __reduce__(self): return __import__(os.name)._exit, (3,)
    class Loud:
        def __reduce__(self): raise ValueError("\\x1b[2J")
    class Config:
        plain = {"rate": 0.1}
    locked = {"guard": threading.Lock()}
    unloadable, crashes, loud = FailsToLoad(), Crashes(), Loud()
"""

Done = collections.namedtuple("Done", "returncode stdout stderr")


@pytest.fixture
def cli(site):
    site.write("targets.py", TARGETS)

    def cli(*arguments, command=(sys.executable, "-m", "anypickle"), **env):
        done = subprocess.run(
            [*command, *arguments],
            cwd=site.folder,
            env={**os.environ, **env},
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        return Done(done.returncode, done.stdout, done.stderr)

    return cli


def test_version(cli):
    import importlib.metadata

    assert anypickle.__version__ == importlib.metadata.version("anypickle")
    assert cli("--version") == (0, f"anypickle {anypickle.__version__}\n", "")


def test_backends_shows_broken_plugins_and_what_is_in_force(cli, site):
    site.distribution("acme", ["marshal"], plugin_source("marshal"))
    site.distribution("faulty", ["bad"], "print('noise'); 1 / 0")
    code, out, _ = cli("backends")
    assert code == 0
    assert "marshal usable acme 1.2 - -" in " ".join(out.split())
    assert "bad: the plugin from faulty 1.2 is broken: ZeroDivisionError" in out
    assert out.endswith("In force: auto (the default)\n")

    facts = json.loads(cli("--json", "backends", ANYPICKLE_BACKEND="Pickle")[1])
    by_name = {backend["name"]: backend for backend in facts["backends"]}
    assert (by_name["bad"]["state"], by_name["pickle"]["capabilities"]) == (
        "broken",
        ["buffers", "objects"],
    )
    assert facts["in_force"] == {
        "name": "pickle",
        "why": "ANYPICKLE_BACKEND='Pickle'",
        "problem": None,
    }


def test_backends_still_lists_when_the_variable_is_wrong(cli):
    code, out, _ = cli("backends", ANYPICKLE_BACKEND="pikle")
    assert code == 1
    assert "usable" in out
    assert "Did you mean 'pickle'?" in out


def test_the_installed_command_checks_an_object_in_the_current_folder(cli):
    command = shutil.which("anypickle", path=sysconfig.get_path("scripts"))
    code, out, _ = cli("check", "targets:Config.plain", command=[command])
    assert code == 0
    assert out.count("It loads in a fresh interpreter.") == len(anypickle.available_backends())


@needs("dill")
def test_check_reports_under_each_backend(cli):
    code, out, _ = cli("check", "targets:locked", "--json")
    results = {backend["name"]: backend for backend in json.loads(out)["backends"]}
    assert (code, results["dill"]["ok"], results["auto"]["ok"]) == (1, True, False)
    (problem,) = results["auto"]["problems"]
    assert (problem["path"], "dill" in problem["way_out"]) == ("obj['guard']", True)
    assert cli("check", "targets:locked", "--backend", "dill")[0] == 0


@pytest.mark.parametrize(
    ("target", "text"),
    [("unloadable", "not a number"), ("crashes", "exited with code 3"), ("loud", r"\x1b[2J")],
)
def test_check_finds_what_fails(cli, target, text):
    code, out, _ = cli("check", f"targets:{target}", "--backend=pickle")
    assert (code, text in out, "Traceback" in out) == (1, True, False)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["targets"], "not of the form package.module:object"),
        (["absent:x"], "cannot import absent: ModuleNotFoundError"),
        (["targets.py:x"], "Leave out the .py"),
        (["raises:x"], "cannot import raises: ValueError: two lines"),
        (["exits:x"], "cannot import exits: SystemExit"),
        (["os:nothing"], "cannot find nothing in os"),
        (["os:sep", "--backend", "dil"], "Did you mean 'dill'?"),
        (["os:sep", "--timeout", "0"], "must be a positive number"),
    ],
)
def test_a_mistake_gets_one_line_and_the_traceback_on_request(cli, site, arguments, text):
    site.write("raises.py", r"raise ValueError('two\nlines')")
    site.write("exits.py", "raise SystemExit(0)")
    code, out, err = cli("check", *arguments)
    (line,) = (line for line in err.splitlines() if "noise" not in line)
    assert (code, out, text in line) == (2, "", True)
    assert "Traceback" in cli("check", *arguments, "--verbose")[2]


class Marks:
    def __reduce__(self):
        return os.mkdir, ("mark",)


def test_inspect_runs_nothing_and_escapes_the_files_text(cli, site):
    obj = [Marks(), pickle.PickleBuffer(bytearray(100_000))]
    checkpoint.save(obj, site.folder / "new", metadata={"note": "\x9b2J\u202e"})
    (site.folder / "old").write_bytes(gzip.compress(pickle.dumps(Marks(), 0)))
    (site.folder / "sly").write_bytes(b"\x80\4\x8c\4\x1b[2J\x8c\3a\nb\x93.")
    facts = json.loads(cli("inspect", "new", "--json").stdout)
    assert facts["globals"] == [f"{os.name}.mkdir"]
    assert (facts["kind"], facts["backend"], facts["buffer_sizes"]) == (
        "checkpoint",
        "auto",
        [10**5],
    )
    assert '{"note": "\\x9b2J\\u202e"}' in cli("inspect", "new").stdout
    words = cli("inspect", "old").stdout.split()
    assert {"pickle", "gzip", f"{os.name}.mkdir"} <= set(words)
    assert cli("inspect", "sly").stdout.split()[-1] == "\\x1b[2J.a\\nb"
    assert not (site.folder / "mark").exists()
    assert (cli("inspect", "targets.py").returncode, cli("inspect", "missing").returncode) == (1, 2)


def test_verify(cli, site):
    checkpoint.save(Marks(), site.folder / "good")
    (site.folder / "bad").write_bytes((site.folder / "good").read_bytes()[:-1])
    (site.folder / "plain").write_bytes(pickle.dumps(Marks()) * 2)
    done = cli("verify", "good", "plain")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "good: ok")
    assert "no checksum" in done.stdout
    done = cli("verify", "bad", "missing", "good", "--json")
    assert done.returncode == 1
    assert [file["ok"] for file in json.loads(done.stdout)["files"]] == [False, False, True]
    assert not (site.folder / "mark").exists()
