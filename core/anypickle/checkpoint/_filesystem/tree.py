"""`remove_tree`, which deletes a folder or moves it out of the way."""

import os
import shutil
import sys
import warnings
from pathlib import Path

from .atomic import PathLike
from .urls import local_path


def remove_tree(path: PathLike) -> None:
    """Delete a folder, if it is there. What cannot be deleted is renamed, so the name is free.

    Links are not followed: one that is `path` itself is only removed.
    """
    folder = Path(local_path(path, "remove_tree"))
    # A bare `~` has become the home folder, whose name the caller did not give.
    if folder.name in ("", "..") or folder.name != Path(os.fsdecode(path)).name:
        raise ValueError(f"remove_tree needs a folder's own name, not {os.fsdecode(path)!r}")
    if folder.is_symlink():
        folder.unlink(missing_ok=True)
        return
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"remove_tree deletes a folder, and {str(folder)!r} is a file")
    errors: list[BaseException] = []
    if sys.version_info >= (3, 12):
        shutil.rmtree(folder, onexc=lambda _, __, error: errors.append(error))
    else:
        shutil.rmtree(folder, onerror=lambda _, __, info: errors.append(info[1]))
    errors = [error for error in errors if not isinstance(error, FileNotFoundError)]
    if errors and os.path.lexists(folder):
        aside = folder.with_name(f"{folder.name[:40]}.undeleted-{os.urandom(4).hex()}")
        folder.rename(aside)
        warnings.warn(
            f"part of {folder} could not be deleted ({errors[0]}), and is now in {aside}",
            RuntimeWarning,
            stacklevel=2,
        )
