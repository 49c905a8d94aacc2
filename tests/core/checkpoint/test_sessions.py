"""A notebook's variables come back in a new kernel."""

import io
import json
import threading

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import needs

pytestmark = needs("cloudpickle")

FIRST = """
import dataclasses, threading, xml.dom.minidom, fractions as fr
from anypickle import checkpoint
HF_TOKEN, lock, RATE, input = "hf_abcdefghijklmnop123", threading.Lock(), 2, "mine"
rows = [1, 2]
views = {"rows": rows, "half": fr.Fraction(1, 2)}
def scaled(x): return x * RATE
def guarded():
    with lock: return HF_TOKEN
class Model:
    def __setstate__(self, state): self.weight = scaled(state["weight"]) // LATE
    def rate(self): return RATE
model, LATE = Model(), 2
model.weight = 21
"""
SAVE = """
skipped = checkpoint.save_session("session")
assert sorted(skipped) == ["HF_TOKEN", "lock"] and "threading.Lock" in skipped["lock"], skipped
assert b"hf_abc" not in open("session", "rb").read()
"""
SECOND = """
import anypickle.checkpoint
anypickle.checkpoint.load_session("session")
assert views["rows"] is rows and type(model) is Model and (model.weight, input) == (21, "mine")
assert xml.dom.minidom.Node and fr.Fraction(1, 2) == views["half"] and "lock" not in globals()
anypickle.loads(anypickle.dumps(model))
RATE, lock, HF_TOKEN = 5, threading.Lock(), "another"
assert (scaled(1), model.rate(), guarded()) == (5, 5, "another")
"""


@pytest.mark.parametrize("way", ["run_cell", "run_script"])
def test_a_session_comes_back(site, way):
    site.write("first.py", FIRST + SAVE)
    site.run_cell(FIRST + SAVE) if way == "run_cell" else site.run_script(FIRST + SAVE)
    getattr(site, way)(SECOND)
    site.run_cell(SECOND.replace("RATE, lock,", "checkpoint.save_session('again')\nRATE, lock,"))
    site.run_cell(SECOND.replace('"session"', '"again"'))


@pytest.mark.engines
@needs("nbclient", "ipykernel")
def test_in_a_real_kernel(site):
    cells = [FIRST, "'a secret' * 2", SAVE], [SECOND, "assert len(In) == 3 and not Out"]
    site.write("cells.json", json.dumps(cells))
    site.run("""
        import json, nbclient, nbformat
        from anypickle import checkpoint
        for cells in json.load(open("cells.json")):
            notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
            nbclient.NotebookClient(notebook, timeout=120).execute()
        names = checkpoint.load("session").keys()
        assert not [name for name in names if name[0] == "_" or name in ("In", "exit", "open")]
        assert b"a secret" not in open("session", "rb").read()
    """)


def saved(text):
    exec(text, namespace := {"__name__": "cells", "threading": threading})
    skipped = checkpoint.save_session(file := io.BytesIO(), namespace)
    return io.BytesIO(file.getvalue()), skipped


@pytest.mark.filterwarnings("ignore:.*holds bytecode")
def test_what_is_skipped_is_shown_and_returned_by_name():
    text = "a, me, c = 1, globals(), {'k': [threading.Lock()]}\nd = (n for n in ())\nf = lambda: a"
    with pytest.warns(UserWarning, match=r"(?s)me: it is the namespace.*c\['k'\]\[0\].*d: a gen"):
        file, skipped = saved(text)
    checkpoint.load_session(file, namespace := {"own": 0})
    assert (sorted(skipped), namespace["own"], namespace["a"]) == (["c", "d", "me"], 0, 1)
    assert namespace["f"].__globals__ is namespace


@pytest.mark.filterwarnings("ignore:.*holds bytecode")
def test_a_failed_load_changes_no_name():
    file, _ = saved(
        "a = 1\nf = lambda: a\nclass B:\n  __reduce__ = lambda s: (int, ('x',))\nb = B()"
    )
    with pytest.raises(anypickle.LoadError, match="invalid literal"):
        checkpoint.load_session(file, namespace := {"a": 0})
    assert namespace == {"a": 0}


def test_mistakes(tmp_path):
    checkpoint.save({"a": 1}, path := tmp_path / "plain")
    with pytest.raises(anypickle.LoadError, match="save_session did not write it"):
        checkpoint.load_session(path, {})
    with pytest.raises(TypeError, match="not a module"):
        checkpoint.save_session(path, json)
