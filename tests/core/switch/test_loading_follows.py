"""While a backend that writes no pickles is in force, no other reads."""

import io
import json
import pickle

import pytest

import anypickle
from anypickle import checkpoint
from tests.support import needs

calls = []


class Json(anypickle.Backend):
    name = "plain-json"

    def __init__(self, *, exact=False):
        self.exact = exact

    def dumps(self, obj):
        return json.dumps(obj).encode()

    def loads(self, data):
        return json.loads(data, parse_float=str if self.exact else float)


class Wrapping(anypickle.Backend):
    name = "wrapping"

    def dumps(self, obj):
        return anypickle.dumps(obj, backend="auto")[::-1]

    def loads(self, data):
        return anypickle.loads(data[::-1])


def note():
    calls.append(1)


class Calls:
    def __reduce__(self):
        return note, ()


class Finding(anypickle.Unpickler):
    def find_class(self, module, name):
        return super().find_class(module, name)


def as_checkpoint(obj):
    checkpoint.save(obj, file := io.BytesIO(), backend="auto")
    return file.getvalue()


def latest_of(data, folder):
    series = checkpoint.Checkpoints(folder)
    series.save(None, 1)
    series.path(1).write_bytes(data)
    return series.load_latest()[0]


LOADERS = {
    "loads": lambda data, _: anypickle.loads(data),
    "allow": lambda data, _: anypickle.loads(data, allow=[note]),
    "load": lambda data, _: anypickle.load(io.BytesIO(data)),
    "Unpickler": lambda data, _: anypickle.Unpickler(io.BytesIO(data)).load(),
    "a subclass": lambda data, _: Finding(io.BytesIO(data)).load(),
    "serializer": lambda data, _: anypickle.serializer().loads(data),
    "checkpoint": lambda data, _: checkpoint.load(io.BytesIO(data)),
    "salvage": lambda data, _: checkpoint.salvage(io.BytesIO(data))[0],
    "series": latest_of,
}


@pytest.fixture(params=["block", "default", "variable"])
def json_in_force(request, monkeypatch):
    anypickle.register(Json)
    calls.clear()
    try:
        if request.param == "block":
            with anypickle.backend("plain-json", exact=True):
                yield
            return
        if request.param == "default":
            anypickle.set_default_backend("plain-json(exact=True)")
        else:
            monkeypatch.setenv("ANYPICKLE_BACKEND", "plain-json(exact=True)")
        yield
    finally:
        anypickle.set_default_backend(None)
        anypickle.unregister(Json)


@pytest.mark.parametrize("name", LOADERS)
def test_other_data_is_refused_before_any_code_runs(json_in_force, name, tmp_path):
    foreign = [pickle.dumps(Calls(), n) for n in (0, 5)] + [
        anypickle.dumps(Calls(), backend="auto")
    ]
    foreign += [as_checkpoint(Calls())] * (name in ("checkpoint", "salvage", "series"))
    for data in foreign:
        with pytest.raises(anypickle.ForbiddenError, match=r"'plain-json'.* If you trust the data"):
            LOADERS[name](data, tmp_path)
    assert calls == []


@pytest.mark.parametrize(
    "name", ["loads", "load", "Unpickler", "serializer", "checkpoint", "series"]
)
def test_its_own_payloads_are_read_with_the_options_in_force(json_in_force, name, tmp_path):
    assert LOADERS[name](anypickle.dumps(0.1), tmp_path) == "0.1"


def test_the_ways_to_read_other_data_on_purpose(json_in_force):
    assert anypickle.loads(anypickle.dumps(1, backend="auto"), backend="auto") == 1
    with anypickle.backend("pickle"):
        assert anypickle.loads(pickle.dumps(2)) == 2


def test_an_unpickler_is_held_to_the_block_that_it_was_made_in_or_is_used_in():
    outside = anypickle.Unpickler(io.BytesIO(pickle.dumps(1)))
    with anypickle.backend(Json()):
        inside = anypickle.Unpickler(io.BytesIO(pickle.dumps(1)))
        with pytest.raises(anypickle.ForbiddenError):
            outside.load()
    with pytest.raises(anypickle.ForbiddenError):
        inside.load()


def test_under_a_backend_that_writes_pickles_each_payload_says_who_reads_it(pickle_backend):
    assert anypickle.loads(anypickle.dumps(1, backend="pickle")) == anypickle.loads(b"K\x01.") == 1
    with anypickle.backend(Json(exact=True), pickle_backend):
        assert (anypickle.loads(anypickle.dumps(0.1)), anypickle.loads(b"K\x01.")) == ("0.1", 1)


def test_a_backend_may_hand_its_body_on_to_another():
    with anypickle.backend(Wrapping()):
        assert anypickle.loads(anypickle.dumps({1})) == {1}


@needs("cloudpickle")
def test_workers_are_set_up_under_such_a_backend(site):
    site.write("plain.py", "from tests.core.switch.test_loading_follows import Json")
    site.run_script("""
        import anypickle, multiprocessing, plain
        from anypickle.workers import ProcessPoolExecutor
        anypickle.set_default_backend(plain.Json())
        if __name__ == "__main__":
            with anypickle.backend("auto"):
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
                future = pool.submit(lambda: {1})
            assert future.result(60) == {1}
            pool.shutdown()
    """)
