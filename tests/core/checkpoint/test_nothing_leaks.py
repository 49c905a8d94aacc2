"""Credentials and comments, which must not be in a file that people publish."""

import linecache
import pickle
import sys
import traceback
import types

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import needs

pytestmark = [needs("cloudpickle"), pytest.mark.filterwarnings("ignore:.*holds bytecode")]

RANDOM = "q7Zx0Lm3Vb9Kd2Ws8Tn4"


def cell(text, name="<cell>", **variables):
    """Run text as a shell does, and return the function `f` that it defines."""
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), namespace := {"__name__": "__main__", **variables})
    return namespace["f"]


@pytest.mark.parametrize("use", ["{}", "eval('{}')"])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_TOKEN", "hf_" + "x" * 20),
        ("token2", f"Bearer {RANDOM}\n"),
        ("dbPassword", "hunter"),
        ("AWS_SECRET_ACCESS_KEY", "short"),
        ("api_key", "short"),
        ("OPENAI_KEY", RANDOM),
        ("SECRET", RANDOM.encode()),
        ("DATABASE", "postgres://ada:hunter@db/x"),
    ],
)
def test_a_credential_is_the_loaders_own_or_an_error(path, monkeypatch, use, name, value):
    function = cell(f"def f():\n    return {use.format(name)}\n", **{name: value})
    checkpoint.save(function, path)
    assert (value if type(value) is bytes else value.encode()) not in path.read_bytes()
    with pytest.raises(NameError, match=name):
        checkpoint.load(path)()
    monkeypatch.setattr(sys.modules["__main__"], name, "the loader's", raising=False)
    assert checkpoint.load(path)() == "the loader's"
    assert anypickle.loads(anypickle.dumps(function))() == value
    checkpoint.save(function, path, backend="auto(credentials=send)")
    assert checkpoint.load(path)() == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tokenizer", "bert-base-uncased"),
        ("PAD_TOKEN", "<pad>"),
        ("BOS_TOKEN", "<|begin_of_text|>"),
        ("TOKEN_PATTERN", r"(?u)\b\w\w+\b"),
        ("SORT_KEY", "creation_timestamp"),
        ("MAX_TOKENS", 512),
        ("author", "Augusta Ada King"),
        ("SERVER", "http://localhost:8080/a@b"),
    ],
)
def test_other_globals_are_saved(path, name, value):
    checkpoint.save(cell(f"def f():\n    return {name}\n", **{name: value}), path)
    assert checkpoint.load(path)() == value


def test_a_module_by_value_leaves_its_credentials_out(path):
    module = types.ModuleType("made_by_hand")
    module.API_KEY, module.SIZE = RANDOM, 3
    checkpoint.save(module, path)
    assert RANDOM.encode() not in path.read_bytes()
    assert checkpoint.load(path).SIZE == 3


@pytest.mark.parametrize("code", ["bytecode", "source"])
@pytest.mark.parametrize(
    "text",
    [
        "def f():  # staple\n    # staple\n    return 'é#' + 1  # staple\n",
        "x = [  # staple\n  1,\n  f := lambda: 'é#' + 1,  # staple\n]\n",
    ],
    ids=["def", "lambda"],
)
def test_comments_stay_behind_and_tracebacks_keep_their_lines(code, text):
    function = cell(text, name := f"<{code} {len(text)}>")
    data = anypickle.dumps(function, backend=f"auto({code=!s}, main=value)")
    assert b"staple" not in data
    assert anypickle.loads(data).__code__.co_filename == name
    del linecache.cache[name]
    with pytest.raises(TypeError) as caught:
        anypickle.loads(data)()
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.lineno, "'é#' + 1" in last.line) == (3, True)


@needs("fsspec")
def test_a_saved_series_has_no_storage_options_and_says_so(path):
    series = checkpoint.Checkpoints(f"memory://{path}", storage_options={"secret": RANDOM})
    checkpoint.save([series], path)
    assert RANDOM.encode() not in path.read_bytes()
    (loaded,) = checkpoint.load(path)
    with pytest.raises(ValueError, match="never holds storage_options"):
        loaded.save(1, 1)
    loaded.save(1, 1, storage_options={})
    assert pickle.loads(anypickle.dumps(series)).load_latest() == (1, 1)


@needs("fsspec")
def test_a_saved_series_has_no_password_in_its_url(path):
    checkpoint.save(checkpoint.Checkpoints(f"memory://ada:{RANDOM}@host/run"), path)
    assert RANDOM.encode() not in path.read_bytes()
    with pytest.raises(ValueError, match="secret in its URL"):
        checkpoint.load(path).steps()
