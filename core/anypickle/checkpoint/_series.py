"""`Checkpoints`: the numbered checkpoints of one run."""

import contextlib
import operator
import os
import re
import warnings
from pathlib import Path
from typing import Any

from .. import CorruptPayloadError, LoadError
from ._container.layout import MAGIC, is_checkpoint
from ._examine import verify_file
from ._filesystem.atomic import PathLike, sync_folder
from ._load import load
from ._save import warn_of_bytecode, write_checkpoint


class Checkpoints:
    """A folder of checkpoints, of which the newest `keep` whole ones are kept. None keeps all."""

    def __init__(self, folder: PathLike, keep: int | None = 3) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None to keep all, not {keep!r}")
        self.folder, self.keep = Path(os.fsdecode(folder)), keep
        # So that a save need not read the older files again, unless they have changed.
        self._known_whole: dict[int, tuple[int, ...]] = {}

    def path(self, step: int) -> Path:
        step = operator.index(step)
        if step < 0:
            raise ValueError(f"a step cannot be negative, as {step} is")
        return self.folder / f"step-{step:09}.ckpt"

    def steps(self) -> list[int]:
        """Those that have a file, whole or not, in rising order."""
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        matches = (re.fullmatch(r"step-([0-9]{9}|[1-9][0-9]{9,})\.ckpt", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def save(self, obj: Any, step: int, **options: Any) -> Path:
        """`checkpoint.save` with these options, then prune. Returns the file's path."""
        path = self.path(step)
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            sync_folder(str(self.folder.absolute().parent))
        has_bytecode = write_checkpoint(obj, path, **options)
        self._prune(operator.index(step))
        if has_bytecode:
            warn_of_bytecode(self.folder)
        return path

    def load_latest(self, **options: Any) -> tuple[Any, int] | None:
        """The object and step of the newest whole checkpoint, or None if there is none at all.

        It warns about damaged ones and raises if all are. The options are those of `load`.
        """
        damage: dict[int, CorruptPayloadError] = {}
        while untried := [step for step in self.steps() if step not in damage]:
            step = untried[-1]
            try:
                obj = load(self.path(step), **options)
            except CorruptPayloadError as error:
                damage[step] = error
            except FileNotFoundError:
                if os.path.lexists(self.path(step)):
                    raise  # a dead link. Otherwise a writer pruned it, and there is a newer one.
            else:
                for skipped in damage.values():
                    warnings.warn(f"{skipped} Using step {step}.", RuntimeWarning, stacklevel=2)
                return obj, step
        if damage:
            reasons = "".join(f"\n  {error}" for error in damage.values())
            raise CorruptPayloadError(
                f"all checkpoints in {self.folder} are damaged. To start afresh, move them away."
                f"{reasons}"
            )
        return None

    def _prune(self, saved: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # another writer has pruned it
            self._known_whole[saved] = _identity(self.path(saved))
        kept = 0
        for step in reversed(self.steps()) if self.keep else ():
            try:
                if kept < (self.keep or 0):
                    kept += self._is_whole(step)
                elif step != saved and self._is_own(step):
                    self.path(step).unlink()
                    self._known_whole.pop(step, None)
            except FileNotFoundError:
                continue
            except OSError as error:
                warnings.warn(f"cannot prune a checkpoint: {error}", RuntimeWarning, stacklevel=3)

    def _is_whole(self, step: int) -> bool:
        identity = _identity(self.path(step))
        if self._known_whole.get(step) != identity:
            try:
                if not self._is_own(step) or not verify_file(self.path(step)):
                    return False
            except LoadError:
                return False
            self._known_whole[step] = identity
        return True

    def _is_own(self, step: int) -> bool:
        path = self.path(step)
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return is_checkpoint(file.read(len(MAGIC)))

    def __repr__(self) -> str:
        return f"Checkpoints({str(self.folder)!r}, keep={self.keep})"


def _identity(path: Path) -> tuple[int, ...]:
    info = path.stat()
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
