"""After a restart, a notebook gets its own classes and functions back."""

import pytest

from tests.support import is_installed, needs

pytestmark = needs("cloudpickle")

START = """
import dataclasses, enum, functools, pathlib, warnings
import anypickle
from anypickle import checkpoint
warnings.simplefilter("ignore")
file = pathlib.Path("payload")
"""
CELLS = """
UNSET = object()
class Phase(enum.Enum):
    WARMUP, name, DONE = 1, 2, 3
@dataclasses.dataclass
class Config:
    rate: float
    limit: object = None
    def version(self): return 1
def step(): return 1
@functools.cache
def cached(): return 1
"""
SAVE = "checkpoint.save([Phase.WARMUP, Config(0.5, UNSET), step, cached, lambda: step()], 'saved')"
LOAD = "\nphase, config, function, wrapper, caller = checkpoint.load('saved'{})\n"


def test_its_own_definitions_stand_in_with_their_fixes(site):
    site.run_cell(START + CELLS + SAVE)
    fixed = CELLS.replace("return 1", "return 2").replace("name, DONE = 1, 2, 3", "X = 5, 1")
    checks = """
assert (phase, config, function, wrapper) == (Phase.WARMUP, Config(0.5, UNSET), step, cached)
assert (config.version(), function(), wrapper(), caller(), phase.value) == (2, 2, 2, 2, 5)
"""
    site.run_cell(START + fixed + LOAD.format("") + checks)


@pytest.mark.parametrize(
    ("cells", "option"),
    [("", ""), (CELLS.replace("return 1", "return 2"), ", definitions='stored'"), ("step = 3", "")],
    ids=["none here", "asked for", "the name is data"],
)
def test_the_stored_ones_are_the_fallback(site, cells, option):
    site.run_cell(START + CELLS + SAVE)
    checks = """
assert (config.version(), function(), wrapper(), caller()) == (1, 1, 1, 1)
assert [each.name for each in type(phase)] == ["WARMUP", "name", "DONE"]
assert type(phase)(1) is type(phase).WARMUP is phase and type(phase)["name"].value == 2
"""
    site.run_cell(START + cells + LOAD.format(option) + checks)


def test_its_own_class_is_subject_to_the_check_of_fields(site):
    site.run_cell(
        START + CELLS + "checkpoint.save(Config(0.5), 'a'); checkpoint.save(Phase(3), 'b')"
    )
    checks = """
with raises(anypickle.LoadError, "Config has changed", "'rate'"):
    checkpoint.load("a")
with raises(anypickle.LoadError, "Phase no longer has the member DONE"):
    checkpoint.load("b")
assert checkpoint.load("a", migrate={Config: lambda old: {"pace": old["rate"]}}) == Config(0.5)
assert checkpoint.load("a", definitions="stored").rate == 0.5
"""
    site.run_cell(START + CELLS.replace("rate", "pace").replace("DONE", "OVER") + checks)


def test_of_two_classes_of_one_name_only_the_named_one_is_the_loaders(site):
    earlier = CELLS.replace("rate", "old_rate") + "old = Config(1)\n"
    site.run_cell(START + earlier + CELLS + "checkpoint.save([old, Config(2)], 'saved')")
    checks = """
old, new = checkpoint.load("saved")
assert (type(old) is Config, old.old_rate, new) == (False, 1, Config(2))
"""
    site.run_cell(START + CELLS + checks)


def test_a_cell_that_is_run_again_without_a_restart(site):
    fixed = CELLS.replace("return 1", "return 2")
    checks = "assert (config.version(), phase) == (2, Phase.WARMUP)"
    site.run_cell(f"{START}{CELLS}{SAVE}{fixed}{LOAD.format('')}{checks}")


def test_functions_that_call_each_other_arrive_whole(site):
    cells = "def even(n=0): return n == 0 or odd(n - 1)\ndef odd(n): return n > 0 and even(n - 1)\n"
    site.run_cell(START + cells + "checkpoint.save(even, 'saved')")
    assert site.run_cell(START + "print(checkpoint.load('saved')(4))") == "True"


RESULT = """
SCALE, TABLE = 2, {"a": [1]}
class Phase(enum.Flag):
    A, B = 1, 2
def helper(): return TABLE["a"]
@dataclasses.dataclass(frozen=True)
class Result:
    phase: Phase
    def scaled(self): return SCALE * helper()
value = Result(Phase.A | Phase.B)
"""
WRITE = "file.write_bytes(anypickle.dumps(value))"


@pytest.mark.parametrize("library", [None, "attrs", "pydantic"])
def test_loads_uses_the_loaders_class_if_that_is_the_same_code(site, library):
    if library and not is_installed(library):
        pytest.skip(f"needs {library}")
    cells = {
        None: RESULT,
        "attrs": "import attrs\n" + RESULT.replace("dataclasses.dataclass", "attrs.define"),
        "pydantic": "import pydantic\nclass M(pydantic.BaseModel):\n  x: int\nvalue = M(x=1)\n",
    }[library]
    site.run_cell(START + cells + WRITE)
    site.run_cell(
        START + "\n\nother = 1\n" + cells + "assert anypickle.loads(file.read_bytes()) == value"
    )


@pytest.mark.parametrize("edit", [("2, {", "3, {"), ("[1]", "[5]"), ("* helper", "* 2 * helper")])
def test_loads_copies_a_class_whose_code_or_globals_differ(site, edit):
    site.run_cell(START + RESULT + WRITE)
    checks = """
copy = anypickle.loads(file.read_bytes())
assert (type(copy) is Result, copy.scaled(), copy.phase) == (False, [1, 1], value.phase)
"""
    site.run_cell(START + RESULT.replace(*edit) + checks)


def test_loads_copies_a_class_that_compares_with_a_sentinel(site):
    cells = "UNSET = object()\nclass A:\n  def is_unset(self): return self.x is UNSET\n"
    site.run_cell(START + cells + "value = A(); value.x = UNSET\n" + WRITE)
    site.run_cell(START + cells + "assert anypickle.loads(file.read_bytes()).is_unset()")


def test_comparing_code_runs_no_getstate_and_imports_nothing(site):
    site.write("heavy.py", "raise SystemExit('imported')")
    site.run_cell("""
        import anypickle
        class Counted:
            calls = 0
            def __getstate__(self):
                Counted.calls += 1
        one = Counted()
        class A:
            def f(self): return one
        class B:
            def f(self): import heavy
        anypickle.dumps([A, B])
        assert Counted.calls == 1
    """)


def test_a_stored_subclass_of_a_changed_class_is_refused(site):
    child = "@dataclasses.dataclass\nclass Child(Config):\n  x: int = 0\n"
    site.run_cell(START + CELLS + child + "checkpoint.save(Child(0.5), 'saved')")
    checks = """
with raises(anypickle.LoadError, "its subclass Child is the stored one"):
    checkpoint.load("saved")
"""
    site.run_cell(START + CELLS.replace("rate", "pace") + checks)
