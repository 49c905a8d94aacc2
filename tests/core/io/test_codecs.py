import copy
import hmac
import io
import pickle
import random
import struct
import traceback

import pytest
from xxhash import xxh3_64_intdigest

import anypickle
from anypickle import checkpoint, serializer
from anypickle.codecs import compressed, signed
from tests.samples import Holder, Ordinary
from tests.support import STORED, by_value_backends, check_cold, needs

KEY, OLDER = b"a key that nobody must ever see.", b"an older key, just as secret...."
unpickled = []


def note():
    unpickled.append(1)


class Noted:
    def __reduce__(self):
        return note, ()


class Reversed(anypickle.Codec):
    name = "reversed"

    def encode(self, data):
        return data[::-1]

    decode = encode


def sealed(*choices, **options):
    return serializer(*choices, codecs=[compressed(), signed(KEY)], **options)


def test_a_round_trip_to_another_process_with_hooks_reducers_and_allow(pickle_backend):
    with (
        anypickle.state_hook(lambda obj, state: {"token": None}, of=Ordinary),
        anypickle.reducers({struct.Struct: lambda layout: (str, (layout.format,))}),
    ):
        data = sealed(pickle_backend).dumps(
            [Ordinary(token="secret"), struct.Struct("i"), "x" * 9999]
        )
    assert len(data) < 1000
    with pytest.raises(anypickle.ForbiddenError, match="Ordinary"):
        sealed(allow=()).loads(data)
    assert sealed(allow=[Ordinary]).loads(data)[1] == "i"
    code = f"""
        from anypickle.codecs import compressed, signed
        x = anypickle.serializer(codecs=[compressed(), signed({KEY!r})]).loads(x)
        assert (vars(x[0]), x[1]) == ({{"token": None}}, "i")
    """
    check_cold(anypickle.dumps(data, backend="pickle"), code)


@by_value_backends
def test_describe_shows_the_codecs_and_the_facts_of_what_is_inside(capable_backend):
    data, code = sealed().dumps([1]), sealed().dumps(lambda: 1)
    info = anypickle.describe(data)
    assert (info.backend, info.has_bytecode, info.size) == (capable_backend.name, False, len(data))
    assert info.codecs == pickle.loads(pickle.dumps(info)).codecs == ("compressed", "signed")
    assert "codecs=('compressed', 'signed')" in repr(info)
    assert (anypickle.describe(code).has_bytecode, sealed().loads(code)()) == (True, 1)
    assert anypickle.describe(anypickle.dumps(1)).codecs == ()


def test_a_backend_without_a_pickler():
    from tests.core.switch.test_loading_follows import Json

    assert sealed(Json(exact=True)).loads(sealed(Json()).dumps([0.5])) == ["0.5"]
    with anypickle.backend(Json()), pytest.raises(anypickle.ForbiddenError, match="plain-json"):
        sealed().loads(sealed("auto").dumps(1))


def test_a_stream_of_several_objects():
    file = io.BytesIO()
    for obj in 1, bytes(200_000), Holder(a=3):
        sealed().dump(obj, file)
    file.seek(0)
    assert [sealed().load(file), len(sealed().load(file)), sealed().load(file).a] == [1, 200_000, 3]
    with pytest.raises(EOFError):
        sealed().load(file)
    with pytest.raises(anypickle.LoadError, match="more data follows"):
        sealed().loads(file.getvalue())


def test_no_buffer_gets_past_the_codecs():
    buffers = []
    data = sealed().dumps(pickle.PickleBuffer(b"inside"), buffer_callback=buffers.append)
    assert (buffers, sealed().loads(data, buffers=[b"forged"])) == ([], b"inside")


def test_codecs_encode_in_order_and_signing_is_the_standard_hmac():
    payload, data = anypickle.dumps([1]), serializer(codecs=[Reversed(), signed(KEY)]).dumps([1])
    assert data.endswith(payload[::-1] + hmac.digest(KEY, payload[::-1], "sha256"))
    assert signed(KEY).decode(signed(KEY).encode(b"")) == b""


def test_other_readers_name_the_codecs():
    data = sealed().dumps(Noted())
    for load in anypickle.load, checkpoint.load, lambda file: anypickle.Unpickler(file).load():
        with pytest.raises(anypickle.LoadError, match="codecs compressed, signed"):
            load(io.BytesIO(data))
    for _ in range(2):  # the second time by the way for a header that has been seen
        with pytest.raises(anypickle.LoadError, match="codecs compressed, signed"):
            anypickle.loads(data)
    with pytest.raises(pickle.UnpicklingError):
        pickle.loads(data)


def test_unsigned_and_foreign_data_is_refused_and_an_older_key_verifies():
    unpickled.clear()
    foreign = [b"", b"text", pickle.dumps(Noted()), anypickle.dumps(Noted())]
    for codecs in [compressed()], [compressed(), signed(OLDER)], [signed(KEY), compressed()]:
        foreign.append(serializer(codecs=codecs).dumps(Noted()))
    for data in foreign:
        with pytest.raises(anypickle.LoadError):
            sealed().loads(data)
    assert unpickled == []
    rotated = serializer(codecs=[compressed(), signed(KEY, OLDER)])
    assert rotated.loads(foreign[-2]) is sealed().loads(rotated.dumps(None)) is None


def with_right_checksums(data):
    """Return what a forger would send, who knows the format."""
    end = 20 + data[19]
    body = data[end + 25 :]
    check = xxh3_64_intdigest(data[:end]) ^ len(body)
    sums = struct.pack("<QQQ", len(body), check, xxh3_64_intdigest(body, check))
    return data[:end] + sums + data[end + 24 :]


@pytest.mark.parametrize("codecs", [[signed(KEY)], [compressed(), signed(KEY)]])
def test_no_altered_byte_reaches_an_unpickler(codecs):
    messages, rng = serializer(codecs=codecs), random.Random(0)
    data = messages.dumps([Noted(), "text"])
    assert with_right_checksums(data) == data
    variants = [data[:size] for size in range(1, len(data))] + [data + b"."]
    for at in range(len(data)):
        for mask in 1, 2, rng.randrange(1, 256):
            variants.append(data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :])
    variants += [with_right_checksums(each) for each in variants if len(each) > 20]
    unpickled.clear()
    for variant in variants:
        if variant != data:
            with pytest.raises(anypickle.LoadError):
                messages.loads(variant)
        if not variant.startswith(data):
            with pytest.raises(anypickle.LoadError):
                messages.load(io.BytesIO(variant))
    assert unpickled == []


def test_nothing_is_decompressed_before_the_signature_is_checked():
    class Watched(Reversed):
        def decode(self, data):
            raise AssertionError

    data = serializer(codecs=[Reversed(), signed(OLDER)]).dumps(1)
    with pytest.raises(anypickle.ForbiddenError, match="signature is wrong"):
        serializer(codecs=[Watched(), signed(KEY)]).loads(data)


@pytest.mark.parametrize("keys", [[b""], [b"short"], [KEY, b"short"], [KEY.decode()], [None]])
def test_a_bad_key_is_refused_and_not_shown(keys):
    with pytest.raises((TypeError, ValueError), match="a key") as caught:
        signed(*keys)
    assert "nobody" not in str(caught.value)
    assert "short" not in str(caught.value)


def test_a_key_is_in_no_repr_error_or_payload(pickle_backend):
    messages = sealed(pickle_backend)
    texts = [repr(messages), repr(signed(KEY)), repr(messages.dumps(1))]
    for attempt in anypickle.dumps, pickle.dumps, anypickle.fingerprint:
        with pytest.raises(anypickle.DumpError, match="holds a key") as caught:
            attempt([messages])
        texts += traceback.format_exception(caught.value)
    with pytest.raises(TypeError, match="bytes is not") as caught:
        serializer(codecs=[KEY])
    assert "nobody" not in "".join([*texts, str(caught.value), str(anypickle.explain(messages))])
    assert copy.deepcopy(messages).loads(messages.dumps(1)) == 1


def test_a_serializer_without_a_key_can_be_pickled():
    copied = pickle.loads(pickle.dumps(serializer(codecs=[compressed(max_size=999)])))
    assert copied.loads(copied.dumps(1)) == 1
    with pytest.raises(anypickle.ForbiddenError, match="may take 999"):
        copied.loads(copied.dumps(bytes(999)))


def test_compressed_data_must_be_one_frame_of_the_size_that_it_declares():
    from anypickle._compression import zstd

    compressor, frame = zstd().ZstdCompressor(), compressed().encode(bytes(100))
    undeclared = compressor.compress(bytes(100)) + compressor.flush()
    for data in undeclared, frame + frame, frame[:-1], frame.replace(b"d", b"\x01", 1):
        with pytest.raises((anypickle.LoadError, zstd().ZstdError)):
            compressed().decode(data)


def test_a_faulty_codec_is_named():
    class Faulty(Reversed):
        def encode(self, data):
            return "text"

        def decode(self, data):
            return 1 / 0

    with pytest.raises(anypickle.DumpError, match=r"'reversed' cannot encode .* must return bytes"):
        serializer(codecs=[Faulty()]).dumps(1)
    with pytest.raises(anypickle.LoadError, match=r"'reversed' cannot decode .* ZeroDivisionError"):
        serializer(codecs=[Faulty()]).loads(serializer(codecs=[Reversed()]).dumps(1))
    Faulty.name = "Two Words"
    for codecs, words in (
        ([Faulty()], "name must"),
        ([Reversed], "instance"),
        (Reversed(), "a list"),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            serializer(codecs=codecs)


@needs("cloudpickle")
def test_the_stored_samples():
    rows = {"signed": [signed(KEY)], "compressed": [compressed()]}
    for name, codecs in (rows | {"compressed+signed": [compressed(), signed(KEY)]}).items():
        with open(STORED / f"format1/encoded/{name}.payload", "rb") as file:
            assert [serializer(codecs=codecs).load(file) for _ in "ab"] == [{"step": 1}, "x" * 500]
