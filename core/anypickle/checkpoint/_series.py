"""`Checkpoints`: the numbered checkpoints of one run."""

import contextlib
import copy
import operator
import re
import warnings
from pathlib import Path
from typing import Any

from .. import CorruptPayloadError, LoadError
from ._container.layout import MAGIC, is_checkpoint
from ._examine import verify_file
from ._filesystem.atomic import PathLike
from ._load import load
from ._places import StorageOptions, path_of
from ._places.remote import RemotePath
from ._save import warn_of_bytecode, write_checkpoint


class Checkpoints:
    """A folder of checkpoints, of which the newest `keep` whole ones are kept. None keeps all.

    The folder may be a URL, with fsspec's `storage_options`. Then the paths are URLs too, as text.
    """

    _storage_options: StorageOptions = None  # for one that was stored without them

    def __init__(
        self, folder: PathLike, keep: int | None = 3, *, storage_options: StorageOptions = None
    ) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None to keep all, not {keep!r}")
        self.folder: Any = _as_given(path_of(folder, storage_options))
        self.keep = keep
        self._storage_options = {
            **getattr(folder, "storage_options", {}),
            **(storage_options or {}),
        }
        # So that a save need not read the older files again, unless they have changed.
        self._known_whole: dict[int, object] = {}

    def path(self, step: int) -> Any:
        """A `pathlib.Path`, or a URL."""
        return _as_given(self._place(step))

    def _folder(self) -> Any:
        return path_of(self.folder, self._storage_options)

    def _reached_with(self, storage_options: StorageOptions) -> "Checkpoints":
        other = copy.copy(self)
        other._storage_options = {**(self._storage_options or {}), **(storage_options or {})}
        return other

    def _place(self, step: int) -> Any:
        step = operator.index(step)
        if step < 0:
            raise ValueError(f"a step cannot be negative, as {step} is")
        return self._folder() / f"step-{step:09}.ckpt"

    def steps(self) -> list[int]:
        """Those that have a file, whole or not, in rising order."""
        try:
            names = self._folder().names()
        except FileNotFoundError:
            return []
        matches = (re.fullmatch(r"step-([0-9]{9}|[1-9][0-9]{9,})\.ckpt", name) for name in names)
        return sorted(int(match[1]) for match in matches if match)

    def save(self, obj: Any, step: int, **options: Any) -> Any:
        """`checkpoint.save` with these options, then prune. Returns the file's path."""
        if "storage_options" in options:
            return self._reached_with(options.pop("storage_options")).save(obj, step, **options)
        place = self._place(step)
        self._folder().make_folder()
        has_bytecode = write_checkpoint(obj, place, **options)
        self._prune(operator.index(step))
        if has_bytecode:
            warn_of_bytecode(self._folder())
        return _as_given(place)

    def load_latest(self, **options: Any) -> tuple[Any, int] | None:
        """The object and step of the newest whole checkpoint, or None if there is none at all.

        It warns about damaged ones and raises if all are. The options are those of `load`.
        """
        if "storage_options" in options:
            return self._reached_with(options.pop("storage_options")).load_latest(**options)
        damage: dict[int, CorruptPayloadError] = {}
        while untried := [step for step in self.steps() if step not in damage]:
            step = untried[-1]
            try:
                obj = load(self._place(step), **options)
            except CorruptPayloadError as error:
                damage[step] = error
            except FileNotFoundError:
                if step in self.steps():
                    raise  # a dead link. Otherwise a writer pruned it, and there is a newer one.
            else:
                for skipped in damage.values():
                    warnings.warn(f"{skipped} Using step {step}.", RuntimeWarning, stacklevel=2)
                return obj, step
        if damage:
            reasons = "".join(f"\n  {error}" for error in damage.values())
            raise CorruptPayloadError(
                f"all checkpoints in {self._folder().name} are damaged. To start afresh, move them "
                f"away.{reasons}"
            )
        return None

    def _prune(self, saved: int) -> None:
        with contextlib.suppress(FileNotFoundError):  # another writer has pruned it
            self._known_whole[saved] = self._place(saved).identity()
        kept = 0
        for step in reversed(self.steps()) if self.keep else ():
            try:
                if kept < (self.keep or 0):
                    kept += self._is_whole(step)
                elif step != saved and self._is_own(step):
                    self._place(step).delete()
                    self._known_whole.pop(step, None)
            except FileNotFoundError:
                continue
            except OSError as error:
                warnings.warn(f"cannot prune a checkpoint: {error}", RuntimeWarning, stacklevel=3)

    def _is_whole(self, step: int) -> bool:
        identity = self._place(step).identity()
        if self._known_whole.get(step) != identity:
            try:
                if not self._is_own(step) or not verify_file(self._place(step)):
                    return False
            except LoadError:
                return False
            self._known_whole[step] = identity
        return True

    def _is_own(self, step: int) -> bool:
        place = self._place(step)
        if place.is_link() or place.kind() != "file":
            return False
        with place.reading(is_brief=True) as (file, *_):
            return is_checkpoint(file.read(len(MAGIC)))

    def __repr__(self) -> str:
        return f"Checkpoints({self._folder().name!r}, keep={self.keep})"


def _as_given(place: Any) -> Path | str:
    return place.url if isinstance(place, RemotePath) else Path(place.name)
