"""Programs that must have one key, and programs that must not, in separate processes."""

import json
import pathlib
import random
import re

import pytest

from tests.support import is_installed, needs, program, python

pytestmark = needs("posix")

_, *SECTIONS = re.split(
    r"^## ", pathlib.Path(__file__).with_name("pairs.txt").read_text("utf-8"), flags=re.M
)
PAIRS = {tuple(head.split()): text for head, _, text in (each.partition("\n") for each in SECTIONS)}


def files_in(text, side):
    chosen = re.sub(r"\{\{(?!\{)(.*?)\|\|\|(.*?)\}\}", lambda match: match[side], text)
    parts = re.split(r"^@ (.*)\n", chosen, flags=re.M)
    return dict(zip(["cell", *parts[1::2]], parts[::2], strict=True))


def keys_of(programs, folder, side, preload=""):
    """The first side runs as a notebook and the second as a script, with other hashes."""
    env = {"PYTHONHASHSEED": str(side), "AS": ("notebook", "script")[side - 1], "PRELOAD": preload}
    arguments = "-B", "-W", "ignore", "-c", program("keys_of_programs")
    output = python(*arguments, stdin=json.dumps(programs).encode(), env=env, cwd=folder)
    results = [json.loads(line)[1:] for line in output.splitlines()]
    assert [parts for key, parts in results if key is None] == []
    assert len(results) == len(programs)
    return results


@pytest.mark.parametrize(
    "library",
    ["", "numpy", "pandas", "pydantic attr", pytest.param("torch", marks=pytest.mark.engines)],
)
def test_each_pair_has_its_verdict_in_the_key_and_in_the_parts(tmp_path, library):
    if not all(map(is_installed, library.split())):
        pytest.skip(f"needs {library}")
    heads = [
        head
        for head in PAIRS
        if set(head[2:]) <= set(library.split()) and bool(head[2:]) == bool(library)
    ]
    sides = (
        keys_of([files_in(PAIRS[head], n) for head in heads], tmp_path, n, library) for n in (1, 2)
    )
    wrong = {
        name: sorted({path for path, _ in one[1].items() ^ other[1].items()})
        for (verdict, name, *_), one, other in zip(heads, *sides, strict=True)
        if not (one[0] == other[0]) == (one[1] == other[1]) == (verdict == "same")
    }
    assert heads
    assert wrong == {}


LINKS = [
    "def {me}(x):\n    return {next}(x) {op} {n}",
    "K{me} = {{'k': [{n}]}}\n{me} = lambda x: {next}(x) {op} K{me}['k'][0]",
    "def {me}(x, k={n}):\n    return sum(v {op} k for v in [{next}(x)])",
    "def make{me}(k):\n    return lambda x: {next}(x) {op} k\n{me} = make{me}({n})",
    "class B{me}:\n    k = {n}\nclass C{me}(B{me}):\n    def run(self, x):\n"
    "        return {next}(x) {op} self.k\n{me} = C{me}().run",
    "import functools\n@functools.cache\ndef {me}(x):\n    return {next}(x) {op} {n}",
    "import functools\n{me} = functools.partial(lambda k, x: {next}(x) {op} k, {n})",
]
REACHES = [
    "import {module}\n{alias} = lambda x: {module}.{name}(x)",
    "from {module} import {name} as {alias}",
    "def {alias}(x):\n    from {module} import {name}\n    return {name}(x)",
]


def generated(seed, edit=None, is_moved=False):
    """A chain of functions through several modules. `edit` changes what one link computes."""
    rng, noise, files, name = random.Random(seed), random.Random(-seed), {}, None
    length = rng.randrange(2, 6)
    for at in range(length):
        module = "cell" if at == length - 1 else f"m{at}"
        fields = {"me": f"f{at}", "next": "before" if name else "abs", "op": rng.choice("+*")}
        fields["n"] = rng.randrange(3, 9)
        if edit is not None and at == edit % length:
            fields |= {"n": fields["n"] + 1} if edit % 2 else {"op": "-"}
        reach = rng.choice(REACHES).format(module=f"m{at - 1}", name=name, alias="before")
        lines = [
            *(reach.splitlines() if name else []),
            *rng.choice(LINKS).format(**fields).splitlines(),
        ]
        if is_moved:
            lines = [f"{noise.choice(['', '# Note.'])}\n{line}  # {at}" for line in lines]
            lines.insert(0, f"def unused(): return {noise.random()}")
        name, files[module + ".py" * (module != "cell")] = f"f{at}", "\n".join(lines) + "\n"
    files["cell"] += f"obj = {name}\n"
    return files


def test_an_edit_changes_the_key_and_moving_or_commenting_does_not(tmp_path):
    seeds = range(1, 61)
    before = keys_of([generated(seed) for seed in seeds], tmp_path, 1)
    moved = keys_of([generated(seed, is_moved=True) for seed in seeds], tmp_path, 2)
    edited = keys_of([generated(seed, edit=seed) for seed in seeds], tmp_path, 1)
    assert moved == before
    for (key, parts), (new_key, new_parts) in zip(before, edited, strict=True):
        assert key != new_key
        assert len({path for path, _ in parts.items() ^ new_parts.items()}) == 1
