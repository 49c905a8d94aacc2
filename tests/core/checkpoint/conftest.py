import pytest

from anypickle._io.extra_reducers import ExtraReducers


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.ckpt"


@pytest.fixture
def small_buffers(monkeypatch):
    """So that a file of a few hundred bytes has every kind of section."""
    monkeypatch.setattr(ExtraReducers, "smallest_buffer", 16)
