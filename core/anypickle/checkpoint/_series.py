"""`Checkpoints`: the numbered checkpoints of one run."""

import contextlib
import copy
import operator
import re
import warnings
from pathlib import Path
from typing import Any

from .. import CorruptPayloadError, LoadError
from ._container.keys import Key, Keys
from ._container.layout import MAGIC, is_checkpoint
from ._examine import verify_file
from ._filesystem.atomic import PathLike
from ._filesystem.urls import without_secrets
from ._load import load
from ._places import StorageOptions, path_of
from ._places.remote import RemotePath
from ._save import is_saving, warn_of_bytecode, write_checkpoint

_STEP = r"step-([0-9]{9}|[1-9][0-9]{9,})\.ckpt"
# The suffix of a note beside a checkpoint. Renaming the checkpoint would copy it in a bucket.
_ABANDONED = ".abandoned"
_SECRETS = {"key", "storage_options"}


class Checkpoints:
    """A folder of checkpoints, of which the newest `keep` whole ones are kept. None keeps all.

    The folder may be a URL, with fsspec's `storage_options`. Then the paths are URLs too, as text.
    `key` signs each checkpoint, and `load_latest` then refuses any that it did not sign.
    """

    # For one that was stored without them.
    _key: Key = None
    _storage_options: StorageOptions = None
    #: What was left out when this series was itself saved in a checkpoint.
    _withheld: frozenset[str] = frozenset()

    def __init__(
        self,
        folder: PathLike,
        keep: int | None = 3,
        *,
        key: Key = None,
        storage_options: StorageOptions = None,
    ) -> None:
        if keep is not None and operator.index(keep) < 1:
            raise ValueError(f"keep must be at least 1, or None to keep all, not {keep!r}")
        self.folder: Any = _as_given(path_of(folder, storage_options))
        self.keep = keep
        Keys.given_as(key)  # so that a wrong one is refused now, and not after hours of work
        self._key = key
        self._storage_options = {
            **getattr(folder, "storage_options", {}),
            **(storage_options or {}),
        }
        # So that a save need not read the older files again, unless they have changed.
        self._known_whole: dict[int, object] = {}

    def path(self, step: int) -> Any:
        """A `pathlib.Path`, or a URL."""
        return _as_given(self._place(step))

    def __getstate__(self) -> dict[str, Any]:
        """Leave the credentials out of a checkpoint. A worker gets them."""
        state, withheld = dict(vars(self)), set(self._withheld)
        if not is_saving.get():
            return state
        if state.pop("_storage_options", None):
            withheld.add("storage_options")
        if state.pop("_key", None):
            withheld.add("key")
        if type(self.folder) is str and (public := without_secrets(self.folder)) != self.folder:
            state["folder"] = public
            withheld.add("the secret in its URL")
        return state | {"_withheld": frozenset(withheld), "_known_whole": {}}

    def _folder(self) -> Any:
        if self._withheld:  # without them, it could reach another server than it did
            raise ValueError(
                f"{self!r} was loaded from a checkpoint, which never holds "
                f"{' or '.join(sorted(self._withheld))}. Make a new Checkpoints in its place."
            )
        return path_of(self.folder, self._storage_options)

    def _with_secrets_in(self, options: dict[str, Any]) -> "Checkpoints":
        """Return a copy with the `key` and `storage_options` that it takes out of `options`."""
        other = copy.copy(self)
        other._withheld = self._withheld - {
            name for name in _SECRETS if options.get(name) is not None
        }
        given = options.pop("storage_options", None) or {}
        other._storage_options = {**(self._storage_options or {}), **given}
        if (key := options.pop("key", None)) is not None:
            other._key = key
        return other

    def _place(self, step: int, suffix: str = "") -> Any:
        step = operator.index(step)
        if step < 0:
            raise ValueError(f"a step cannot be negative, as {step} is")
        return self._folder() / f"step-{step:09}.ckpt{suffix}"

    def steps(self) -> list[int]:
        """Return the steps that have a file, whole or not, in rising order.

        Those that a lower step was saved after are left out, unless there are no others.
        """
        present, abandoned = self._listing()
        return sorted(present - abandoned or present)

    def _listing(self) -> tuple[set[int], set[int]]:
        """Return the steps that have a file, and those that are marked as abandoned."""
        try:
            folder = self._folder()
            # A bucket lists in the order of the steps, and so cannot miss the newer one.
            is_remote = isinstance(folder, RemotePath)
            names = folder.names() if is_remote else folder.names(re.compile(_STEP))
        except FileNotFoundError:
            names = []
        if not names:
            self._folder().confirm_absence()

        def steps_with(suffix: str) -> set[int]:
            matches = map(re.compile(_STEP + re.escape(suffix)).fullmatch, names)
            return {int(match[1]) for match in matches if match}

        return steps_with(""), steps_with(_ABANDONED)

    def save(self, obj: Any, step: int, **options: Any) -> Any:
        """`checkpoint.save` with these options, then prune. Returns the file's path."""
        if options.keys() & _SECRETS:
            return self._with_secrets_in(options).save(obj, step, **options)
        place = self._place(step)
        step = operator.index(step)
        self._folder().make_folder()
        before = self._listing()
        has_bytecode = write_checkpoint(obj, place, key=self._key, **options)
        self._check_found(step)
        self._make_newest(step, *before)
        self._prune(step)
        if has_bytecode:
            warn_of_bytecode(self._folder())
        return _as_given(place)

    def load_latest(self, **options: Any) -> tuple[Any, int] | None:
        """The object and step of the newest whole checkpoint, or None if there is none at all.

        It warns about damaged ones and raises if all are. The options are those of `load`.
        """
        if options.keys() & _SECRETS:
            return self._with_secrets_in(options).load_latest(**options)
        damage: dict[int, CorruptPayloadError] = {}
        while untried := [step for step in self.steps() if step not in damage]:
            step = untried[-1]
            try:
                obj = load(self._place(step), key=self._key, **options)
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

    def _check_found(self, saved: int) -> None:
        """Raise unless a restart would find the step that was just saved."""
        present, place = self._listing()[0], self._place(saved)
        is_found = saved in present and path_of(_as_given(place), self._storage_options).exists()
        # Another writer that has pruned it has left a higher step.
        if not is_found and (place.exists() or max(present, default=-1) <= saved):
            raise OSError(
                f"step {saved} was written, but is not found again in {self._folder().name}. "
                "Spell the folder as protocol://bucket/folder, with no empty or dotted part."
            )

    def _make_newest(self, saved: int, present: set[int], abandoned: set[int]) -> None:
        """Mark the steps above `saved` as those of a run that was given up."""
        # The highest comes last, so after a crash the series resumes one run or the other.
        for step in sorted(step for step in present - abandoned if step > saved):
            self._place(step, _ABANDONED).write_note(f"Step {saved} was saved after this one.\n")
        if saved in abandoned:
            with contextlib.suppress(FileNotFoundError):  # another writer was first
                self._place(saved, _ABANDONED).delete()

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
                keys = Keys.given_as(self._key)
                if not self._is_own(step) or not verify_file(self._place(step), keys):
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
        name = without_secrets(self.folder) if type(self.folder) is str else str(self.folder)
        return f"Checkpoints({name!r}, keep={self.keep})"


def _as_given(place: Any) -> Path | str:
    return place.url if isinstance(place, RemotePath) else Path(place.name)
