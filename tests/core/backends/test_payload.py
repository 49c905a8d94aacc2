import io
import pickle
import pickletools
import struct
import sys
import tracemalloc

import pytest
import xxhash

import anypickle
from tests.samples import Json, Ordinary
from tests.support import by_value_backends, check_loaded, is_installed, needs

SMALL = {"k": [1, 2.5, "three", b"4", None]}
READERS = {"loads": anypickle.loads, "load": lambda data: anypickle.load(io.BytesIO(data))}


def forge(
    body, *, name=b"pickle", version=1, flags=2, python=(3, 11, 0), magic=bytes(4), size=None
):
    """A payload made from docs/format.md alone."""
    size = len(body) if size is None else size
    start = b"\x80\x05C" + bytes([40 + len(name)]) + b"\xa7APKL\xa7"
    start += bytes([version, flags, *python]) + magic + bytes([len(name)]) + name
    check = xxhash.xxh3_64_intdigest(start) ^ size
    checksum = xxhash.xxh3_64_intdigest(body, seed=check)
    return start + struct.pack("<QQQ", size, check, checksum) + b"0" + body


def test_the_format_is_as_specified():
    from importlib.util import MAGIC_NUMBER

    for obj in SMALL, [b"x" * 100_000, b"y" * 100_000]:
        expected = forge(pickle.dumps(obj, 5), python=sys.version_info[:3], magic=MAGIC_NUMBER)
        assert anypickle.dumps(obj, backend="pickle") == expected


@pytest.mark.parametrize("protocol", [None, -1, 0, 1, 2, 3, 4, 5])
def test_round_trip(pickle_backend, protocol):
    shared = [1]
    data = anypickle.dumps(Ordinary(a=shared, b=shared, c={2}), protocol)
    assert data[1] == (5 if protocol in (None, -1) else protocol)
    check_loaded(data, "assert x.a is x.b and x.c == {2}")


def test_describe(pickle_backend):
    data = anypickle.dumps(SMALL)
    expected = (pickle_backend.name, sys.version_info[:3], False, len(data))
    assert anypickle.describe(data) == anypickle.describe(data[:-5]) == expected
    with pytest.raises(anypickle.LoadError, match="no anypickle header"):
        anypickle.describe(pickle.dumps(SMALL))


@by_value_backends
@pytest.mark.parametrize("kind", ["function", "method", "code"])
def test_bytecode_is_noticed(capable_backend, kind):
    class Local:
        def method(self): ...

    obj = {"function": lambda: 1, "method": Local(), "code": compile("1", "", "eval")}[kind]
    assert anypickle.describe(anypickle.dumps([Ordinary(deep=obj)])).has_bytecode
    assert not anypickle.describe(anypickle.dumps([Ordinary, forge])).has_bytecode


def test_bytecode_from_a_copyreg_entry_is_noticed(site):
    site.run("""
        import copyreg, marshal, types, anypickle
        copyreg.pickle(types.CodeType, lambda code: (marshal.loads, (marshal.dumps(code),)))
        for backend in "pickle", "auto":
            data = anypickle.dumps(compile("1", "", "eval"), backend=backend)
            assert anypickle.describe(data).has_bytecode
    """)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_every_flipped_bit_is_refused(pickle_backend, read, protocol):
    data = anypickle.dumps(SMALL, protocol)
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises((anypickle.CorruptPayloadError, anypickle.IncompatiblePayloadError)):
            read(damaged)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_every_truncation_is_refused_and_is_no_clean_end(pickle_backend, read, protocol):
    data = anypickle.dumps(SMALL, protocol)
    for size in range(1, len(data)):
        with pytest.raises(anypickle.CorruptPayloadError) as caught:
            read(data[:size])
        assert not isinstance(caught.value, EOFError)


def test_no_data_is_both_our_error_and_pickles():
    with pytest.raises(anypickle.CorruptPayloadError) as caught:
        anypickle.loads(b"")
    assert isinstance(caught.value, EOFError)


def test_a_lying_length_allocates_nothing(tmp_path):
    data = forge(b"N.", size=2**40)
    path = tmp_path / "lie"
    path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(anypickle.CorruptPayloadError, match="truncated"):
            anypickle.loads(data)
        with path.open("rb") as file, pytest.raises(anypickle.CorruptPayloadError):
            anypickle.load(file)
        assert tracemalloc.get_traced_memory()[1] < 500_000
    finally:
        tracemalloc.stop()


def test_nothing_is_unpickled_before_all_is_checked(capsys):
    body = b"cbuiltins\nprint\n(Vran\ntR."
    for data in forge(body)[:-1] + b"!", forge(body, flags=3), forge(body, name=b"absent"):
        with pytest.raises(anypickle.LoadError):
            anypickle.loads(data)
    assert capsys.readouterr().out == ""
    anypickle.loads(forge(body))
    assert capsys.readouterr().out == "ran\n"


def test_a_newer_format_has_its_own_message():
    with pytest.raises(anypickle.IncompatiblePayloadError, match=r"format version 2.*Upgrade"):
        anypickle.loads(forge(b"N.", version=2))


def test_an_unknown_backend_has_its_own_message():
    with pytest.raises(anypickle.IncompatiblePayloadError, match="'json', which is not installed"):
        anypickle.loads(anypickle.dumps(1, backend=Json()))


def test_a_missing_library_has_its_own_message(site):
    site.run(f"""
        import sys, anypickle
        sys.modules["dill"] = None
        for data in {forge(b"N.", name=b"dill")!r}, b"cdill._dill\\n_load_type\\n.":
            with raises(anypickle.IncompatiblePayloadError, "written by", "pip install dill"):
                anypickle.loads(data)
    """)


@pytest.mark.parametrize("as_stream", [False, True])
def test_a_pinned_reader_forbids_everything_else(as_stream):
    def read(data, backend):
        if as_stream:
            return anypickle.load(io.BytesIO(data), backend=backend)
        return anypickle.loads(data, backend=backend)

    assert read(anypickle.dumps([1], backend=Json()), Json()) == [1]
    assert read(anypickle.dumps([1], backend="auto"), "pickle,auto") == [1]
    with pytest.raises(anypickle.ForbiddenError, match="'pickle', and only backend 'json'"):
        read(anypickle.dumps([1], backend="pickle"), Json())
    with pytest.raises(anypickle.ForbiddenError, match="no anypickle header"):
        read(pickle.dumps([1]), "pickle")


@pytest.mark.parametrize("name", ["pickle", "auto", "cloudpickle"])
def test_plain_data_needs_only_the_standard_library(name):
    if name == "cloudpickle" and not is_installed(name):
        pytest.skip("needs cloudpickle")
    data = anypickle.dumps(SMALL, backend=name)
    pickletools.dis(data, out=io.StringIO())
    code = f"assert x == {SMALL} and not {{'anypickle', 'cloudpickle'}} & sys.modules.keys()"
    check_loaded(data, code, loader="pickle")


@needs("cloudpickle")
@pytest.mark.parametrize("name", ["auto", "cloudpickle"])
def test_pickle_reads_functions_too(name):
    check_loaded(anypickle.dumps(lambda: 7, backend=name), "assert x() == 7", loader="pickle")


def test_pickle_refuses_a_body_that_is_not_a_pickle():
    class LooksLikeOne(Json):
        def dumps(self, obj):
            return b"N."

    with pytest.raises(pickle.UnpicklingError):
        pickle.loads(anypickle.dumps(1, backend=LooksLikeOne()))


def test_out_of_band_buffers_are_the_callers(pickle_backend):
    memory, buffers = bytearray(100_000), []
    data = anypickle.dumps(pickle.PickleBuffer(memory), buffer_callback=buffers.append)
    assert len(data) < 200
    memory[0] = 7
    assert bytes(anypickle.loads(data, buffers=buffers))[0] == 7
    assert bytes(anypickle.load(io.BytesIO(data), buffers=buffers))[0] == 7
    with pytest.raises(anypickle.LoadError, match="out-of-band"):
        anypickle.loads(data)


@needs("numpy")
@pytest.mark.parametrize("order", "CF")
def test_large_arrays(pickle_backend, order):
    import numpy

    array = numpy.arange(60_000.0).reshape(200, 300).copy(order)
    check_loaded(anypickle.dumps(array), "assert x[199, 1] == 59_701 and x.flags.writeable")


@pytest.mark.parametrize("convert", [bytearray, memoryview, lambda data: data + b"trailing"])
def test_loads_takes_what_pickle_takes(convert):
    assert anypickle.loads(convert(anypickle.dumps(SMALL))) == SMALL


def test_wrong_arguments_are_not_dump_errors():
    with pytest.raises(ValueError, match="protocol must be"):
        anypickle.dumps(1, 99)
    with pytest.raises(ValueError, match="needs protocol"):
        anypickle.dumps(1, 4, buffer_callback=print)
    with pytest.raises(TypeError, match="bytes-like"):
        anypickle.loads("text")


def test_a_backend_must_return_bytes():
    class Text(Json):
        def dumps(self, obj):
            return "text"

    with pytest.raises(anypickle.DumpError, match="must return bytes, not str"):
        anypickle.dumps(1, backend=Text())


def test_deep_nesting_is_named_where_it_cannot_be_written(pickle_backend):
    nested = []
    for _ in range(200_000):
        nested = [nested]
    with pytest.raises(anypickle.DumpError, match="nested too deeply"):
        anypickle.dumps(nested, 3 if pickle_backend.name == "auto" else None)


def test_a_failed_load_keeps_its_cause():
    with pytest.raises(anypickle.LoadError, match="no_such_module") as caught:
        anypickle.loads(forge(b"cno_such_module\nthing\n."))
    assert isinstance(caught.value.__cause__, ModuleNotFoundError)
    assert isinstance(caught.value, pickle.UnpicklingError)


def every_error(base=anypickle.AnypickleError):
    return {base}.union(*map(every_error, base.__subclasses__()))


@pytest.mark.parametrize("kind", sorted(every_error(), key=repr))
def test_errors_survive_pickling(kind):
    copy = pickle.loads(pickle.dumps(kind("text")))
    assert (type(copy), str(copy)) == (kind, "text")


def test_data_that_is_not_contiguous():
    spread = bytes(
        byte for pair in zip(anypickle.dumps([1]), bytes(200), strict=False) for byte in pair
    )
    assert anypickle.loads(memoryview(spread)[::2]) == [1]


def test_the_header_alone_says_whether_the_body_is_a_pickle():
    class Code(Json):
        name = "code"
        capabilities = frozenset({"functions"})

    data = anypickle.dumps([1], backend=Code())
    assert anypickle.loads(data, backend=Code()) == [1]
    with pytest.raises(anypickle.ForbiddenError, match="cannot enforce"):
        anypickle.loads(data, allow=())


@needs("cloudpickle")
@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_the_guard_on_bytecode_needs_no_anypickle_on_the_same_python(protocol):
    data = anypickle.dumps(lambda: 1, protocol, backend="cloudpickle")
    check_loaded(data, "assert x() == 1 and 'anypickle' not in sys.modules", loader="pickle")
