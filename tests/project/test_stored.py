"""What earlier releases stored must load for ever. Add files to tests/stored, and change none."""

import pickle
import shutil

import pytest

import anypickle
from anypickle import checkpoint
from tests import stored_checkpoints, stored_memory, stored_samples
from tests.interpreters import IN_FORMAT_1
from tests.support import STORED, check_cold, is_installed, needs, program

FORMAT_1 = STORED / "format1"
PLAIN = stored_samples.plain_data()


def stored(name):
    return anypickle.loads((FORMAT_1 / name).read_bytes())


@pytest.mark.parametrize("version", IN_FORMAT_1)
@pytest.mark.parametrize("allow", [None, ["stdlib"]])
def test_data_from_every_python(version, allow):
    assert checkpoint.load(FORMAT_1 / f"plain-{version}.ckpt", allow=allow) == PLAIN
    assert checkpoint.read_metadata(FORMAT_1 / f"plain-{version}.ckpt") == {"step": 7}
    for ending in (
        "",
        "-pickle",
        *(f"-{name}" for name in ("cloudpickle", "dill") if is_installed(name)),
    ):
        data = (FORMAT_1 / f"plain-{version}{ending}.payload").read_bytes()
        assert anypickle.loads(data, allow=allow) == PLAIN
        assert anypickle.loads(data[45 + data[19] :], allow=allow) == PLAIN  # as a plain pickle


@needs("cloudpickle")
@pytest.mark.parametrize("version", IN_FORMAT_1)
def test_code_loads_on_the_python_that_wrote_it(version):
    if version == stored_samples.VERSION:
        stored_samples.check_code(stored(f"code-{version}.payload"))
        stored_samples.check_guessing_code(stored(f"guessing-{version}.payload"))
    else:
        with pytest.raises(anypickle.IncompatiblePayloadError, match=version):
            stored(f"code-{version}.payload")


@needs("cloudpickle")
@pytest.mark.parametrize("version", IN_FORMAT_1)
def test_source_loads_on_every_python(version, site):
    site.write("cell", program("portable_definitions"))
    shutil.copy(FORMAT_1 / f"source-{version}.ckpt", site.folder / "probes")
    received = site.run(program("receive_probes"), env={"WAY": "checkpoint"}).splitlines()
    native = site.run(program("send_probes"), env={"WAY": "print"}).splitlines()
    assert received == native[: max(len(received), 11)]


def test_a_placeholder():
    placeholder = stored("placeholder.payload")
    assert (placeholder.name, placeholder.args, placeholder.state) == ("gone.A", (1,), {"a": 2})


@pytest.mark.engines
@needs("torch")
def test_a_checkpoint_from_a_gpu():
    loaded = checkpoint.load(
        FORMAT_1 / "cuda.ckpt", allow=["torch"], map_location={"cuda:0": "cpu"}
    )
    assert loaded.tolist() == [0, 1, 2]


def test_autos_repairs_and_a_carrier():
    stored_samples.check_repaired_data(stored("repaired.payload"))
    stored_samples.check_restored_data(stored("restored.payload"))
    assert pickle.loads((FORMAT_1 / "carried.pickle").read_bytes()).view == {1: [2] * 2000}


def test_a_pipe_and_its_state(monkeypatch):
    monkeypatch.chdir(FORMAT_1)
    rebuilt = stored_samples.new_pipe()
    rebuilt.load_state_dict(stored("pipe-state.payload"))
    for pipe in stored("pipe.payload"), rebuilt:
        assert [list(pipe), list(pipe)] == stored("pipe-items.payload")


@needs("numpy")
@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", ["arrays.ckpt", "arrays-zstd.ckpt"])
def test_a_checkpoint_of_arrays(name, mmap):
    large, days = checkpoint.load(FORMAT_1 / name, mmap=mmap)
    assert large.tolist() == list(range(256)) * 256
    assert days.tolist() == [PLAIN["day"]]


@pytest.mark.engines
@needs("torch")
def test_a_checkpoint_of_tensors():
    base, view, parameter = checkpoint.load(FORMAT_1 / "tensors.ckpt", allow=["torch"])
    assert (base.tolist(), str(base.dtype)) == ([0, 1, 2, 3] * 8192, "torch.bfloat16")
    assert (view.data_ptr(), parameter.requires_grad) == (base[1:].data_ptr(), True)


def test_a_task():
    assert pickle.loads((FORMAT_1 / "task.pickle").read_bytes())(3) == 1


@needs("numpy")
@pytest.mark.parametrize("name", ["data", "objects", "lazy", "replayed", "forgetful"])
def test_a_pipes_memory_in_format_2(name):
    state, payload, loops = anypickle.loads((STORED / "format2/pipes.payload").read_bytes())[name]
    rebuilt, loaded = stored_memory.pipes()[name], anypickle.loads(payload)
    rebuilt.load_state_dict(state)
    assert [list(rebuilt), list(rebuilt)] == [list(loaded), list(loaded)] == loops


@needs("cloudpickle")
@pytest.mark.parametrize("cells", ["", stored_checkpoints.TODAY], ids=["stored", "own"])
@pytest.mark.parametrize("name", ["fields-signed.ckpt", "session.ckpt"])
def test_a_checkpoint_in_format_2(site, name, cells):
    path = str(STORED / "format2" / name)
    signed = f"state = checkpoint.load({path!r}, key={stored_checkpoints.KEY})"
    load = (
        f"checkpoint.load_session({path!r}, definitions='own')"
        if name == "session.ckpt"
        else signed
    )
    start = f"from anypickle import checkpoint\nIS_DEFINED = {bool(cells)}\n"
    site.run(start + cells + load + stored_checkpoints.CHECKS)


@needs("cloudpickle")
def test_a_payload_that_claims_the_same_code(site):
    data = (STORED / "format2/same-code.payload").read_bytes()
    check_cold(data, "assert (type(x).__name__, x.a) == ('Plain', 1)")
