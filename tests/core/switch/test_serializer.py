import fractions
import io
import pickle
import pickletools

import pytest

import anypickle
from anypickle import serializer
from tests.samples import Json
from tests.support import check_loaded, needs

THIRD = fractions.Fraction(1, 3)


def readers(chosen):
    return chosen.loads, lambda data: chosen.load(io.BytesIO(data))


@needs("cloudpickle")
def test_it_writes_whole_payloads_with_its_own_choice():
    chosen, file = serializer("pickle", "auto"), io.BytesIO()
    with anypickle.backend(Json()):
        chosen.dump([1], file, 4)
        function = chosen.dumps(lambda: 2)
    assert file.getvalue() == anypickle.dumps([1], 4, backend="pickle")
    check_loaded(function, "assert x() == 2")
    assert [read(function)() for read in readers(chosen)] == [2, 2]


def test_without_a_choice_it_follows_the_backend_in_force():
    following = serializer()
    for name in "pickle", "auto":
        with anypickle.backend(name):
            data = following.dumps(1)
        assert (anypickle.describe(data).backend, following.loads(data)) == (name, 1)


def test_damage_and_another_backends_payload_are_refused():
    chosen = serializer("pickle")
    for read in readers(chosen):
        with pytest.raises(anypickle.CorruptPayloadError):
            read(chosen.dumps("text").replace(b"text", b"test"))
        with pytest.raises(anypickle.ForbiddenError, match="only backend 'pickle'"):
            read(anypickle.dumps(1, backend="auto"))


@pytest.mark.parametrize("write", [anypickle.dumps, pickle.dumps])
def test_allow_holds_for_every_load(write):
    for read in readers(serializer(allow=iter([fractions.Fraction]))):
        assert read(write(THIRD)) == THIRD
        with pytest.raises(anypickle.ForbiddenError, match="print"):
            read(write(print))


def test_pickles_keywords():
    chosen, buffers = serializer("auto"), []
    data = chosen.dumps(pickle.PickleBuffer(b"abc"), buffer_callback=buffers.append)
    assert b"abc" not in data
    assert bytes(chosen.loads(data, buffers=buffers)) == b"abc"
    assert chosen.load(io.BytesIO(b"U\x01\xe9."), encoding="latin1") == "é"


def test_a_third_partys_backend_opens_no_way_to_pickle():
    class Stricter(type(anypickle.get_backend("pickle"))):
        pass

    for read in *readers(serializer(Json())), serializer(Stricter()).loads:
        with pytest.raises(anypickle.ForbiddenError, match="no anypickle header"):
            read(pickle.dumps(1))


@needs("cloudpickle")
def test_it_can_be_pickled_under_public_names():
    chosen = serializer(
        "pickle", anypickle.get_backend("auto", main="value"), allow="fractions.Fraction"
    )
    data = pickle.dumps((chosen, chosen.dumps))
    private = {text for _, text, _ in pickletools.genops(data) if "._" in str(text)}
    assert private <= {"anypickle._rebuild"}  # which is permanent
    check_loaded(
        data,
        """
        import anypickle
        assert x[0].loads(x[1]([1])) == [1] and "fractions.Fraction" in repr(x[0])
        assert anypickle.describe(x[1](lambda: 1)).backend == "auto"
        """,
    )


def test_mistakes_are_reported_at_once():
    with pytest.raises(anypickle.UnknownBackendError):
        serializer("pikle")
    with pytest.raises(anypickle.BackendError, match="recurse but no backend"):
        serializer(recurse=False)
    with pytest.raises(ValueError, match="exact names"):
        serializer(allow=["numpy.*"])
    with pytest.raises(TypeError, match="open binary stream"):
        serializer().load("file.pkl")


@needs("dill")
def test_dills_own_files_are_read_with_its_load_options(site):
    site.run_script("""
        import dill
        class Model: version = 1
        open("old", "wb").write(dill.dumps(Model()))
    """)
    site.run_script("""
        from anypickle import serializer
        class Model: version = 2
        assert serializer("dill", ignore=True).load(open("old", "rb")).version == 1
        assert serializer("dill").loads(open("old", "rb").read()).version == 2
    """)
