"""A checkpoint's values go to the fields and members of the same names, or loading says why not."""

import io
import random
import re
import textwrap

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import STORED, needs

HEAD = """
import collections, dataclasses, enum, typing
from dataclasses import dataclass, field
"""
KINDS = {
    "dataclass": "@dataclass\nclass Thing:",
    "frozen": "@dataclass(frozen=True)\nclass Thing:",
    "slots": "@dataclass(slots=True)\nclass Thing:",
    "frozen slots": "@dataclass(frozen=True, slots=True)\nclass Thing:",
    "attrs": "import attrs\n@attrs.define\nclass Thing:",
    "attrs frozen": "import attrs\n@attrs.frozen(cache_hash=True)\nclass Thing:",
    "attrs dict": "import attrs\n@attrs.define(slots=False)\nclass Thing:",
    "named tuple": "class Thing(typing.NamedTuple):",
}
RECORDS = [pytest.param(k, marks=needs("attrs") if "attrs" in k else ()) for k in KINDS]


@pytest.fixture
def define(importable):
    """Make the module `things` anew, as another process with an edited file would have it."""

    def define(text):
        return importable("things", HEAD + textwrap.dedent(text))

    return define


def record(kind, *fields):
    lines = "".join(f"\n    {each[0]}: object{each[1:]}" for each in fields)
    return KINDS[kind] + (lines or " pass")


def saved(obj, **options):
    checkpoint.save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def loaded(data, **options):
    return checkpoint.load(io.BytesIO(data), **options)


@pytest.mark.parametrize("backend", ["auto", "pickle", pytest.param("dill", marks=needs("dill"))])
@pytest.mark.parametrize("kind", RECORDS)
def test_fields_are_matched_by_name_and_get_their_defaults(define, kind, backend):
    thing = define(record(kind, "a", "b")).Thing(1, 2)
    data = saved([thing, {"same": thing}], backend=backend)
    new = define(record(kind, "b", "a", "c = 3")).Thing
    one, other = loaded(data)
    assert (one, type(one)) == (new(a=1, b=2), new)
    assert other["same"] is one


@pytest.mark.parametrize("kind", RECORDS)
def test_the_migration_that_the_error_shows_is_the_one_to_write(define, kind):
    data = saved(define(record(kind, "a", "b")).Thing(1, 2))
    for fields, culprit, values in [
        (["b", "c = 0"], "'a'", (2, 1)),
        (["b"], "'a'", (2,)),
        (["a", "b", "c"], "'c'", (1, 2, 7)),
        (["c", "d", "e = 5"], "'b'", (7, 7, 5)),
    ]:
        new = define(record(kind, *fields)).Thing
        with pytest.raises(anypickle.LoadError, match=f"Thing .*{culprit}") as caught:
            loaded(data)
        migrate = eval(str(caught.value).partition("migrate=")[2], {"Thing": new, "VALUE": 7})
        assert loaded(data, migrate=migrate) == new(*values)


@needs("attrs")
@pytest.mark.parametrize("seed", range(6))
def test_no_edit_puts_a_value_in_the_wrong_field(define, seed):
    dice = random.Random(seed)
    for _ in range(40):
        then = dice.sample("abcdef", dice.randint(0, 4))
        kept = [name for name in then if dice.random() < 0.8]
        renamed = {name: name.upper() for name in kept if dice.random() < 0.2}
        required = dice.sample([renamed.get(name, name) for name in kept], len(kept))
        added = dice.sample("uvw", dice.randint(0, 2))
        kinds = [dice.choice(list(KINDS))] * 2
        if dice.random() < 0.5 and (other := dice.choice(list(KINDS))) != "named tuple":
            kinds[1] = other
        data = saved(define(record(kinds[0], *then)).Thing(*then))
        new = define(record(kinds[1], *required, *(f"{name} = 0" for name in added))).Thing
        right = new(*map(str.lower, required))
        if renamed or kept != then:
            with pytest.raises(anypickle.LoadError, match="Thing"):
                loaded(data)
        else:
            assert loaded(data) == right

        def migrate(old, kept=kept, renamed=renamed):
            return {renamed.get(name, name): old[name] for name in kept}

        assert loaded(data, migrate={new: migrate}) == right


@pytest.mark.parametrize("base", ["Enum", "IntEnum", "Flag", "IntFlag"])
def test_no_edit_gives_another_member(define, base):
    dice = random.Random(base)
    for _ in range(30):
        then, today = (dice.sample("ABCDE", dice.randint(2, 5)) for _ in range(2))
        old = define(f"Thing = enum.{base}('Thing', {then})").Thing
        names = dice.sample(then, 2 if "Flag" in base else 1)
        data = saved(old[names[0]] | old[names[1]] if names[1:] else old[names[0]])
        new = define(f"Thing = enum.{base}('Thing', {today})").Thing
        if set(names) <= set(today):
            member = loaded(data, allow=[new])
            assert {each.name for each in (member if names[1:] else [member])} == set(names)
        else:
            with pytest.raises(anypickle.LoadError, match="Thing no longer has the member"):
                loaded(data)


def test_a_member_that_was_renamed(define):
    data = saved(define("Thing = enum.Enum('Thing', 'CAT DOG')").Thing.DOG)
    new = define("Thing = enum.Enum('Thing', 'HOUND CAT')").Thing
    with pytest.raises(anypickle.LoadError) as caught:
        loaded(data)
    text = str(caught.value).partition("migrate=")[2].replace("NEW_NAME", "HOUND")
    assert loaded(data, migrate=eval(text, {"Thing": new})) is new.HOUND


def test_flags_without_names_and_made_up_members_keep_their_values(define):
    things = define("""
        Bits = enum.IntFlag('Bits', 'A B')
        class Open(enum.IntEnum):
            A = 1
            @classmethod
            def _missing_(cls, value):
                member = int.__new__(cls, value)
                member._name_, member._value_ = "other", value
                return member
    """)
    values = [things.Bits(0), things.Bits(9), things.Bits(8), ~things.Bits.A, things.Open(5)]
    assert [(type(each), each) for each in loaded(saved(values))] == [(type(v), v) for v in values]


def test_a_migration_that_stays_in_the_code_leaves_newer_files_alone(define):
    thing = define(record("dataclass", "a")).Thing(1)
    assert loaded(saved(thing), migrate={type(thing): lambda old: {"a": old["gone"]}}) == thing


def test_cycles_sets_other_attributes_and_factories(define):
    text = """
        @dataclass(eq=False)
        class Node:
            next: object
            {}
        @dataclass(frozen=True)
        class Key:
            {}
    """
    old = define(text.format("", "a: int"))
    node = old.Node(None)
    node.next, node.note = old.Node(node), {old.Key(1): "found"}
    data = saved(node)
    new = define(text.format("tags: list = field(default_factory=list)", "b: int"))
    node = loaded(data, migrate={new.Key: lambda old: {"b": old["a"]}})
    assert (node.next.next, node.note[new.Key(1)], node.tags) == (node, "found", [])
    assert node.tags is not node.next.tags


def test_a_hashed_cycle_of_a_changed_class_is_refused(define):
    text = "@dataclass(frozen=True)\nclass Thing:\n  {}: int\n  peers: set = field(hash=False)"
    thing = define(text.format("a")).Thing(1, set())
    thing.peers.add(thing)
    data, new = saved(thing), define(text.format("b")).Thing
    with pytest.raises(anypickle.LoadError, match=r"Thing .* leads back to a set"):
        loaded(data, migrate={new: lambda old: {"b": old.pop("a"), **old}})


@pytest.mark.parametrize(
    "text",
    [
        "@dataclass(frozen=True)\nclass Thing:\n  __slots__ = 'x', '{0}'\n  x: int\n  {0}: int",
        "@dataclass\nclass Thing(Exception):\n  x: int\n  {0}: int",
        "@dataclass\nclass Thing(dict):\n  x: int\n  {0}: int",
        "class Thing(collections.namedtuple('B', 'x {0}')):\n"
        "  def __new__(cls, *two): return super().__new__(cls, *two)\n"
        "  def __iter__(self): return iter(())",
    ],
    ids=["slots by hand", "exception", "dict", "subclass of a named tuple"],
)
def test_what_autos_helpers_fill_is_right_or_refused(define, text):
    data, new = saved(define(text.format("a")).Thing(1, 2)), define(text.format("b")).Thing
    with pytest.raises(anypickle.LoadError):
        loaded(data)
    if "__slots__" not in text:  # there the helper finds no slot for the old name
        thing = loaded(data, migrate={new: lambda old: {"b": old.pop("a"), **old}})
        assert (thing.x, thing.b, hasattr(thing, "a")) == (1, 2, False)


def test_a_field_that_getstate_left_out_stays_out(define):
    text = record("dataclass", "a", "b") + "\n    def __getstate__(self): return {'a': self.a}"
    data = saved(define(text).Thing(1, 2))
    define(record("dataclass", "a", "b", "c = 3"))
    assert vars(loaded(data)) == {"a": 1, "c": 3}


def test_a_class_with_its_own_setstate_migrates_itself(define):
    data = saved(define(record("dataclass", "a")).Thing(1))
    new = define(record("dataclass", "b") + "\n    def __setstate__(s, old): s.b = old['a']").Thing
    assert loaded(data) == new(1)
    with pytest.raises(TypeError, match="its own __setstate__"):
        loaded(data, migrate={new: dict})


def test_a_class_that_has_become_a_named_tuple_is_refused(define):
    data = saved(define(record("dataclass", "a = 0")).Thing(1))
    define(record("named tuple", "a = 0"))
    with pytest.raises(anypickle.LoadError, match=r"Thing .* has become a named tuple"):
        loaded(data)


def test_with_rename_allow_and_salvage(define):
    data = saved([define(record("slots", "a", "b")).Thing(1, 2), range(3)])
    new = define(record("dataclass", "b", "a").replace("Thing", "Other")).Other
    rename = {"things.Thing": new}
    assert loaded(data, rename=rename, allow=[new]) == [new(2, 1), range(3)]
    with pytest.raises(anypickle.ForbiddenError, match="Other"):
        loaded(data, rename=rename, allow=())
    define(record("dataclass", "a"))
    (thing, rest), missing = checkpoint.salvage(io.BytesIO(data))
    assert (missing, thing.state, rest) == (["things.Thing"], (None, {"a": 1, "b": 2}), range(3))


@pytest.mark.parametrize(
    ("migrate", "message"),
    [
        (lambda old: None, "must return the fields of Thing as a dict"),
        (lambda old: old["c"], "migrate= failed for Thing: KeyError"),
        (lambda old: old, "after migrate=, it has no field 'a' now"),
    ],
)
def test_a_wrong_migration(define, migrate, message):
    data, new = saved(define(record("dataclass", "a")).Thing(1)), define(record("slots", "b")).Thing
    with pytest.raises(anypickle.LoadError, match=re.escape(message)):
        loaded(data, migrate={new: migrate})


def test_a_file_without_a_record_of_fields_refuses_a_migration(define):
    new = define(record("dataclass", "a")).Thing
    with pytest.raises(anypickle.LoadError, match="does not record its classes' fields"):
        checkpoint.load(STORED / "format1/plain-3.11.ckpt", migrate={new: dict})


def test_in_another_process(site):
    start = "from anypickle import checkpoint\nfrom things import *\n"
    site.write("things.py", HEAD + record("named tuple", "x", "y") + "\nE = enum.Enum('E', 'A B')")
    site.run_cell(start + "checkpoint.save(Thing(1, E.A), 'saved')")
    site.write("things.py", HEAD + record("named tuple", "y", "x") + "\nE = enum.Enum('E', 'B A')")
    assert site.run(start + "print(checkpoint.load('saved'))") == "Thing(y=<E.A: 2>, x=1)"


@needs("pydantic")
def test_pydantics_fields_and_models(define):
    data = saved(define(record("dataclass", "a")).Thing(1))
    start = "import pydantic\n@pydantic.dataclasses.dataclass\nclass Thing:\n  a: int\n"
    define(start + "  b: list = pydantic.Field(default_factory=list)")
    assert vars(loaded(data)) == {"a": 1, "b": []}
    define(start + "  b: int = pydantic.Field(gt=0)")
    with pytest.raises(anypickle.LoadError, match="'b' has no stored value"):
        loaded(data)
    define("import pydantic\nclass Thing(pydantic.BaseModel):\n  a: int = 0")
    with pytest.raises(anypickle.LoadError, match="has become a pydantic model"):
        loaded(data)


def test_a_plain_class_that_has_come_to_declare_fields(define):
    data = saved(define("class Thing:\n  def __init__(self): self.a, self.note = 1, 2").Thing())
    new = define(record("dataclass", "b", "c = 3")).Thing
    with pytest.raises(anypickle.LoadError, match="'b' has no stored value"):
        loaded(data)
    thing = loaded(data, migrate={new: lambda old: {"b": old.pop("a"), **old}})
    assert vars(thing) == {"b": 1, "c": 3, "note": 2}


def test_an_attribute_for_which_there_is_no_room_now(define):
    thing = define(record("dataclass", "a")).Thing(1)
    thing.note = 2
    data, new = saved(thing), define(record("slots", "a")).Thing
    with pytest.raises(anypickle.LoadError, match="no field 'note'"):
        loaded(data)
    assert loaded(data, migrate={new: lambda old: {"a": old["a"]}}) == new(1)


def test_flags_gain_no_bits(define):
    data = saved(define("Thing = enum.Flag('Thing', {'A': 1, 'B': 2, 'ALL': 3})").Thing.ALL)
    new = define("Thing = enum.Flag('Thing', {'C': 1, 'B': 2, 'A': 4, 'ALL': 7})").Thing
    assert loaded(data) == new.A | new.B
