"""What a key promises within one process. test_pairs.py compares programs."""

import copyreg
import functools
import marshal
import os
import pickle
import socket
import sqlite3
import struct
import sys
import threading
import tracemalloc

import pytest
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

import anypickle
from anypickle import fingerprint, fingerprint_parts
from tests.support import needs, python


class Job:
    def __init__(self, **fields):
        vars(self).update(fields)


def cycle():
    items = [1]
    items.append({"self": items})
    return items


VECTORS = [
    (None, "e4d4c5a15ace72b6b9725b85196ff3a9"),
    ([True, 0, -1, 2**70, 1.5, -0.0, 1j, "é\ud800", b"\0"], "9d635e1738876ab598a0597867b203f4"),
    ({"rate": 0.1, "layers": (1, (2, [3]))}, "90c041d61eebaf8fc9438a21173f570b"),
    ([{"b", "a", 3, (1, 2), frozenset("xy")}, frozenset()], "84faeef8769f16af615f09672e78ae20"),
    (["x" * 1000, b"y" * 1000, bytearray(b"z")], "272313a01e879fa110f51272094c0408"),
    (cycle(), "7fe5f4e6189b5b32edc604c64b78c491"),
]


@pytest.mark.parametrize(("obj", "key"), VECTORS, ids=range(len(VECTORS)))
def test_keys_of_plain_data_never_change(obj, key):
    assert fingerprint(obj) == key


def test_the_encoding_is_as_documented():
    inner = xxh3_128_digest(marshal.dumps(("tuple", [2]), 2))
    encodings = [("root", [(0,)]), ("list", [1, [inner], (0,)])]
    (obj := [1, (2,)]).append(obj)
    assert fingerprint(obj) == xxh3_128_hexdigest(b"".join(marshal.dumps(e, 2) for e in encodings))
    assert marshal.dumps(["a", 1.0], 2) == b"[\2\0\0\0u\1\0\0\0ag" + struct.pack("<d", 1)


def test_it_does_not_depend_on_the_backend(pickle_backend):
    key = fingerprint(Job(step=lambda: 1))
    with anypickle.backend("auto"):
        assert fingerprint(Job(step=lambda: 1)) == key


def test_it_is_imported_when_it_is_used():
    python("-c", "import sys, anypickle; assert 'anypickle._fingerprint' not in sys.modules")


@pytest.mark.parametrize(
    "make",
    [
        socket.socket,
        lambda: sqlite3.connect(":memory:"),
        functools.partial(open, __file__),
        lambda: (n for n in "a"),
    ],
)
@pytest.mark.parametrize("function", [fingerprint, fingerprint_parts])
def test_what_has_no_value_is_an_error_with_its_path(make, function):
    resource = make()
    with pytest.raises(
        anypickle.DumpError, match=r"obj\['job'\]\.run\.<closure resource>: .*\n.*reducers"
    ):
        function({"job": Job(run=lambda: resource)})
    getattr(resource, "close", bool)()


def test_a_lock_in_data_is_refused():
    with pytest.raises(anypickle.DumpError, match=r"obj\.guard: "):
        fingerprint(Job(guard=threading.Lock()))


def without_started(obj, fields):
    return {name: value for name, value in fields.items() if name != "started"}


class Tracked(anypickle.Serializable, Job):
    pass


@pytest.mark.parametrize(
    ("cls", "scope"),
    [
        (Tracked, anypickle.state_hook(without_started)),
        (Job, anypickle.state_hook(without_started, fields=True, of=Job)),
        (Job, anypickle.reducers({Job: lambda job: (Job, (), {"n": job.n})})),
    ],
)
def test_hooks_and_reducers_leave_a_field_out(cls, scope):
    assert fingerprint(cls(n=1, started=1)) != fingerprint(cls(n=1, started=2))
    with scope:
        assert fingerprint(cls(n=1, started=1)) == fingerprint(cls(n=1, started=threading.Lock()))
        assert fingerprint(cls(n=1, started=1)) != fingerprint(cls(n=2, started=1))


def test_a_reducer_stands_for_a_connection(monkeypatch):
    with anypickle.reducers({sqlite3.Connection: lambda each: (str, ("the database",))}):
        first, second = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
        assert fingerprint(first) == fingerprint(second)
    first.close(), second.close()
    monkeypatch.setitem(copyreg.dispatch_table, Job, lambda job: (Job, ()))
    assert fingerprint(Job(a=1)) == fingerprint(Job(a=2))


def test_it_changes_nothing():
    class Model:
        __slots__ = ("__dict__", "size")

        @functools.cached_property
        def big(self):
            calls.append(1)

    calls, model, items = [], Model(), iter([1, 2])
    before = dict(vars(Model))
    fingerprint([model, items])
    assert (dict(vars(Model)), vars(model), calls, list(items)) == (before, {}, [], [1, 2])


@pytest.mark.parametrize(
    "link",
    [
        lambda n: [n],
        lambda n: (n, n),
        lambda n: Job(next=n),
        lambda n: frozenset([n]),
        lambda n: {Job(next=n)},
    ],
)
def test_deep_and_much_shared_graphs(link):
    def chain(end):
        return functools.reduce(lambda node, _: link(node), range(5000), end)

    assert fingerprint(chain(1)) == fingerprint(chain(1)) != fingerprint(chain(2))
    assert fingerprint_parts(chain(1)) != fingerprint_parts(chain(2))


class Endless:
    def __reduce__(self):
        return Endless, (Endless(),)


class EndlessItems:
    def __reduce__(self):
        return list, (), None, iter(int, 1)


@pytest.mark.parametrize(
    ("cls", "words"), [(Endless, "more steps .* may never end"), (EndlessItems, "1,000,000 items")]
)
def test_a_reduction_without_end_is_refused(cls, words):
    with pytest.raises(anypickle.DumpError, match=words):
        fingerprint(cls())


def test_the_parts_say_what_changed():
    def build(rate, limit, body):
        variables = {"__name__": "__main__"}
        exec(
            f"LIMIT = {limit}\ndef trim(x): return x{body}\ndef run(x): return trim(x), LIMIT",
            variables,
        )
        return fingerprint_parts({"config": Job(rate=rate, tags=["a"]), "run": variables["run"]})

    def changed(*arguments):
        return {path for path, _ in build(1, 1, "").items() ^ build(*arguments).items()}

    assert changed(1, 1, "") == set()
    assert changed(2, 1, "") == {"obj['config'].rate"}
    assert changed(1, 2, "") == {"obj['run'].<global LIMIT>"}
    assert changed(1, 1, " + 1") == {"obj['run'].<global trim>"}


@needs("numpy")
def test_an_array_is_not_copied():
    import numpy

    array = numpy.ones((2000, 2000))
    fingerprint(array[:1])
    for view, most in (array, 1 << 18), (array.T, 1 << 24):
        tracemalloc.start()
        try:
            fingerprint([view, pickle.PickleBuffer(array)])
            assert tracemalloc.get_traced_memory()[1] < most
        finally:
            tracemalloc.stop()


def test_a_module_that_only_the_function_can_find_is_refused():
    def function():
        sys.path.insert(0, "lib")
        import helpers_in_lib

        return helpers_in_lib.run()

    with pytest.raises(anypickle.DumpError, match=r"uses sys\.path and imports helpers_in_lib"):
        anypickle.fingerprint(function)


def test_a_dict_of_a_hundred_items_has_a_part_for_each():
    assert "obj['k99']" in anypickle.fingerprint_parts({f"k{n}": n for n in range(100)})


def test_a_path_counts_with_its_files_size_and_time(tmp_path):
    path, keys = tmp_path / "sales.csv", set()
    keys.add(fingerprint(path))
    for text, time in ("a", 1), ("ab", 1), ("ab", 2):
        path.write_text(text)
        os.utime(path, (time, time))
        keys |= {fingerprint(path), fingerprint(tmp_path / "sales.csv")}
    assert len(keys) == 4


def test_a_library_counts_as_it_was_imported(site):
    info = "Metadata-Version: 2.1\nName: lib\nVersion: 2"
    site.write("lib-2.dist-info/METADATA", info)
    site.write("lib-2.dist-info/RECORD", "lib.py,,")
    site.write("lib.py", "def run(): return 1")
    code = "import anypickle, lib; {}; print(anypickle.fingerprint(lib.run))"
    upgraded_meanwhile = site.run(code.format("open('lib.py', 'w').write('def run(): return 2')"))
    assert site.run(code.format("pass")) == site.run(code.format("pass")) != upgraded_meanwhile


@pytest.mark.engines
@needs("sklearn")
@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_a_query_does_not_change_a_trees_key(algorithm):
    from sklearn.neighbors import NearestNeighbors

    def fitted(last):
        return NearestNeighbors(n_neighbors=1, algorithm=algorithm).fit([[0.0], [last]])

    (queried := fitted(1.0)).kneighbors([[0.5]])
    assert fingerprint(queried) == fingerprint(fitted(1.0)) != fingerprint(fitted(2.0))
