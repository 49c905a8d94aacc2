import pytest

from anypickle import _loan


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.ckpt"


@pytest.fixture
def small_buffers(monkeypatch):
    """So that a file of a few hundred bytes has every kind of section."""
    monkeypatch.setattr(_loan.Loan, "smallest_buffer", 16)
