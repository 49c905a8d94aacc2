import itertools
import pickle
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import anypickle
from tests.samples import Edge, Ordinary, Town
from tests.support import check_roundtrip


@pytest.mark.parametrize(
    "body",
    [
        "pass",
        "__slots__ = 'name', 'roads'",
        "name = 'a default that would hash wrongly'",
        "def __getstate__(self): return {'name': self.name, 'roads': self.roads}",
        "def __getstate__(self): return self.name, self.roads\n"
        "            def __setstate__(self, state): self.name, self.roads = state",
    ],
    ids=["plain", "slots", "default", "getstate", "setstate"],
)
@pytest.mark.parametrize("container", ["{%s}", "frozenset([%s])", "{%s: 1}", "{(%s, 1)}"])
def test_neighbours(travels, body, container):
    travels(
        f"""
        class Town:
            {body}
            def __hash__(self): return hash(self.name)
        x, other = Town(), Town()
        x.name, other.name = "a", "b"
        x.roads, other.roads = {container % "other"}, {container % "x"}
        """,
        f"""
        (other,) = x.roads
        other = other[0] if isinstance(other, tuple) else other
        assert other.roads == {container % "x"} and x.roads == {container % "other"}
        """,
    )


@pytest.mark.parametrize("root", ["a", "edge", "a.edges"])
@pytest.mark.parametrize("ends", ["a, b", "frozenset([a, b])"])
def test_edges_hashed_by_their_ends(travels, root, ends):
    travels(
        f"""
        import collections, dataclasses
        @dataclasses.dataclass(unsafe_hash=True)
        class Node:
            name: str
            edges: dict = dataclasses.field(compare=False, default_factory=collections.OrderedDict)
        @dataclasses.dataclass(frozen=True, slots=True)
        class Edge:
            ends: tuple
        a, b = Node("a"), Node("b")
        edge = Edge(({ends}))
        a.edges[edge] = b.edges[edge] = 1
        x = {root}, edge
        """,
        "edge = x[1]; assert [edge in node.edges for node in edge.ends] == [True, True]",
    )


def test_a_hash_that_reads_an_object_without_one():
    class Owned:
        def __hash__(self):
            return hash(self.owner.name)

    pytest.importorskip("cloudpickle")
    owner, owned = Ordinary(name="a"), Owned()
    owned.owner = owner
    owner.things = {owned}
    check_roundtrip(owner, "(owned,) = x.things; assert owned in x.things and owned.owner is x")


class KeepsSecret(Town):
    def __getstate__(self):
        return {**vars(self), "secret": None}


def test_what_getstate_leaves_out_stays_out():
    town = KeepsSecret("a")
    town.secret = "password"
    town.links.add(town)
    assert b"password" not in anypickle.dumps(town)
    check_roundtrip(town, "assert x in x.links and list(vars(x)) == ['name', 'links', 'secret']")


def test_keys_outside_a_cycle_are_written_as_pickle_writes_them():
    towns = {Town("a"): 1, Edge(Town("b"), Town("c")): 2}
    assert anypickle.dumps(towns).endswith(pickle.dumps(towns, 5))


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.booleans())), st.randoms())
def test_random_graphs(roads, random):
    towns, edges = [Town(str(n)) for n in range(6)], []
    for start, end, is_direct in roads:
        edges.append(Edge(towns[start], towns[end]))
        towns[start].links.add(towns[end] if is_direct else edges[-1])
        towns[end].links.add(edges[-1])
    entry = random.choice([*towns, *edges, towns[0].links])
    _, copies = anypickle.loads(anypickle.dumps([entry, towns]))
    assert copies == towns
    for copy, town in zip(copies, towns, strict=True):
        assert all(link in copy.links for link in town.links)
        assert len(copy.links) == len(town.links)


@pytest.mark.parametrize(
    "near", ["{x}", "weakref.WeakSet([x])", "(lambda members: lambda: members)({x})"]
)
@pytest.mark.parametrize("base", ["object", "dict"])
def test_cycles_through_closures_and_weak_containers(travels, near, base):
    travels(
        f"""
        import weakref
        class Node({base}):
            name = "a default that would hash wrongly"
            def __hash__(self): return hash(self.name)
        x = Node()
        x.name = "a"
        x.near = {near}
        """,
        "assert x in (x.near() if callable(x.near) else x.near)",
    )


class MadeInNew:
    def __new__(cls):
        self = super().__new__(cls)
        self.made = True
        return self

    def __getstate__(self):
        return {"name": self.name, "near": self.near}

    def __hash__(self):
        return hash(self.name)


A_GLOBAL_INSTANCE = MadeInNew()


def test_what_new_makes_is_kept():
    obj = MadeInNew()
    obj.name = "a"
    obj.near = {obj}
    check_roundtrip(obj, "assert x.made and x in x.near")


def test_the_work_is_linear_where_members_refer_to_their_own_set():
    def lines_run(count):
        towns = {Town(str(n)) for n in range(count)}
        for town in towns:
            town.links = towns
        events = itertools.count()

        def trace(*arguments):
            next(events)
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            anypickle.dumps(towns)
        finally:
            sys.settrace(earlier)
        return next(events)

    lines_run(1)  # which imports
    assert lines_run(400) < 11 * lines_run(40)
