import io
import pickle
import threading
import weakref

import pytest

import anypickle
from tests.samples import Json, SeesBackend
from tests.support import check_loaded, needs


class GivesUpLate(anypickle.PicklerBackend):
    name = "late"

    def encode(self, obj, protocol, buffer_callback):
        super().encode(obj, protocol, buffer_callback)
        raise ValueError("changed its mind")


def test_the_first_link_that_succeeds_writes_the_payload():
    with anypickle.backend(Json(), "pickle") as chain:
        assert chain.name == "json,pickle"
        assert anypickle.describe(anypickle.dumps([1])).backend == "json"
        assert anypickle.describe(anypickle.dumps({1})).backend == "pickle"
        assert anypickle.loads(anypickle.dumps(SeesBackend())) == "pickle"
        assert chain.loads(chain.dumps({1})) == {1}


@needs("dill")
def test_a_failed_attempt_leaves_nothing_in_the_stream():
    obj, file = [b"x" * 300_000, lambda: 7], io.BytesIO()
    with anypickle.backend("pickle", "dill"):
        anypickle.dump(obj, file)
    assert file.getvalue() == anypickle.dumps(obj, backend="dill")
    check_loaded(file.getvalue(), "assert x[1]() == 7")


def test_a_failed_attempt_leaves_no_buffers():
    buffers = []
    with anypickle.backend(GivesUpLate(), "pickle"):
        data = anypickle.dumps(pickle.PickleBuffer(b"abc"), buffer_callback=buffers.append)
    assert len(buffers) == 1
    assert bytes(anypickle.loads(data, buffers=buffers)) == b"abc"


def test_the_callback_can_still_keep_a_buffer_in_band():
    seen = []

    def keep_small(buffer):
        seen.append(buffer)
        return len(buffer.raw()) < 5

    obj = [pickle.PickleBuffer(b"abc"), pickle.PickleBuffer(b"long enough")]
    with anypickle.backend(GivesUpLate(), "pickle"):
        data = anypickle.dumps(obj, buffer_callback=keep_small)
    assert len(seen) == 2
    assert list(map(bytes, anypickle.loads(data, buffers=seen[1:]))) == [b"abc", b"long enough"]


def test_every_attempt_is_reported():
    file = io.BytesIO()
    with anypickle.backend(Json(), "pickle"), pytest.raises(anypickle.DumpError) as caught:
        anypickle.dump([threading.Lock()], file)
    lines = str(caught.value).splitlines()
    assert lines[0] == "cannot serialize list with backend 'json,pickle'"
    assert lines[1] == "  json:"
    assert lines[2].startswith("    obj[0]: TypeError: Object of type lock")
    assert lines[4] == "  pickle:"
    assert lines[5].startswith("    obj[0]: TypeError: cannot pickle")
    assert isinstance(caught.value.__cause__, TypeError)
    assert file.getvalue() == b""


def test_a_failed_attempt_keeps_nothing_alive():
    obj = SeesBackend()
    alive = weakref.ref(obj)
    with anypickle.backend(Json(), "pickle"):
        anypickle.dumps(obj)
    del obj
    assert alive() is None


def test_an_interrupt_stops_the_chain():
    class Interrupts(Json):
        def dumps(self, obj):
            raise KeyboardInterrupt

    with anypickle.backend(Interrupts(), "pickle"), pytest.raises(KeyboardInterrupt):
        anypickle.dumps(1)
