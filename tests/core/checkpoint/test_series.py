import os
import pickle

import pytest

import anypickle
from anypickle.checkpoint import Checkpoints, load, remove_tree
from tests.support import ROOT, needs, program


def damage(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def filled(folder, steps, keep=3):
    series = Checkpoints(folder, keep)
    for step in steps:
        series.save({"step": step}, step)
    return series


def test_it_keeps_the_newest(tmp_path):
    assert Checkpoints(tmp_path / "a/b").load_latest() is None
    series = filled(tmp_path / "a/b", [0, 9, 10, 10, 10**9, 10**10])
    assert series.steps() == [10, 10**9, 10**10]
    assert series.load_latest(allow=()) == ({"step": 10**10}, 10**10)
    assert filled(tmp_path / "all", range(5), keep=None).steps() == [0, 1, 2, 3, 4]


def test_damaged_ones_are_skipped_with_a_warning_until_all_are(tmp_path):
    series = filled(tmp_path, [1, 2, 3])
    damage(series.path(3))
    series.path(2).write_bytes(b"")
    with pytest.warns(RuntimeWarning, match="Using step 1") as caught:
        assert series.load_latest() == ({"step": 1}, 1)
    assert len(caught) == 2
    damage(series.path(1))
    with pytest.raises(anypickle.CorruptPayloadError, match="all checkpoints"):
        series.load_latest()


def test_one_that_cannot_be_loaded_here_is_not_skipped(tmp_path):
    series = filled(tmp_path, [1])
    series.save(ROOT, 2)
    with pytest.raises(anypickle.ForbiddenError):
        series.load_latest(allow=())
    series.path(3).symlink_to("unmounted")
    with pytest.raises(FileNotFoundError):
        series.load_latest()


def test_damaged_ones_do_not_count_as_kept(tmp_path):
    series = filled(tmp_path, [1, 8, 9])
    damage(series.path(8))
    damage(series.path(9))
    assert filled(tmp_path, [10], keep=2).steps() == [1, 8, 9, 10]
    series.save(None, 11)
    assert series.steps() == [1, 8, 9, 10, 11]
    assert filled(tmp_path, [12], keep=1).steps() == [12]


@pytest.mark.parametrize("start", ["", pytest.param("memory://", marks=needs("fsspec"))])
def test_after_going_back_the_newest_save_is_resumed(tmp_path, start):
    folder = f"{start}{tmp_path}"
    filled(folder, [300, 400, 500])
    series = filled(folder, [110, 120, 130, 140])
    assert series.steps() == [120, 130, 140]
    assert Checkpoints(folder).load_latest() == ({"step": 140}, 140)
    assert load(series.path(500)) == {"step": 500}
    series.save("again", 400)
    assert (series.steps(), series.load_latest()) == ([130, 140, 400], ("again", 400))


def test_an_abandoned_run_is_better_than_none(tmp_path):
    series = filled(tmp_path, [5, 1])
    series.path(1).unlink()
    assert series.load_latest() == ({"step": 5}, 5)


def test_pruning_spares_what_is_not_its_own(tmp_path):
    series = filled(tmp_path, [1], keep=1)
    for name in "best.ckpt", "step-1.ckpt", "step-000000001.ckpt.bak":
        (tmp_path / name).write_bytes(series.path(1).read_bytes())
    series.path(2).write_bytes(pickle.dumps("put here by hand"))
    series.path(3).mkdir()
    series.path(4).symlink_to("best.ckpt")
    series.save(None, 5)
    assert (series.steps(), len(os.listdir(tmp_path))) == ([2, 3, 4, 5], 7)


def test_wrong_arguments(tmp_path):
    with pytest.raises(ValueError, match="at least 1"):
        Checkpoints(tmp_path, keep=0)
    with pytest.raises(ValueError, match="negative"):
        Checkpoints(tmp_path).save(None, -1)
    with pytest.raises(TypeError):
        Checkpoints(tmp_path).save(None, 1.5)


def test_remove_tree_follows_no_link(tmp_path):
    precious = filled(tmp_path / "precious", [1])
    filled(tmp_path / "run/deep", [1])
    (tmp_path / "run/link").symlink_to(precious.folder)
    (tmp_path / "link").symlink_to(precious.folder)
    for name in "run", "run", "link/":
        remove_tree(f"{tmp_path}/{name}")
    assert (os.listdir(tmp_path), precious.steps()) == (["precious"], [1])
    with pytest.raises(NotADirectoryError):
        remove_tree(precious.path(1))
    with pytest.raises(ValueError, match="own name"):
        remove_tree(tmp_path / "precious/..")


def test_remove_tree_frees_the_name_of_what_it_cannot_delete(site):
    site.run(program("undeletable_tree"))
