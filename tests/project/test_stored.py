"""What earlier releases stored must load for ever. Add files to tests/stored, and change none."""

import datetime
import pathlib

import pytest

from anypickle import checkpoint
from tests.support import STORED, needs

FORMAT_1 = STORED / "format1"
PLAIN = {"text": "é", "day": datetime.date(2020, 1, 2), "path": pathlib.PurePosixPath("a/b")}


@pytest.mark.parametrize("allow", [None, ["stdlib"]])
def test_a_checkpoint(allow):
    assert checkpoint.load(FORMAT_1 / "plain.ckpt", allow=allow) == PLAIN
    assert checkpoint.read_metadata(FORMAT_1 / "plain.ckpt") == {"step": 7}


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
