"""`atomic_write`, which replaces a file in one step or not at all."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import IO, Any, TypeAlias

from .leftovers import claim, sweep, temporary_name, writing
from .urls import local_path

PathLike: TypeAlias = str | bytes | os.PathLike[Any]

_MODES = ("w", "wt", "wb", "w+", "wb+", "w+b")
_NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
_MOST_TRIES = 20
_ACCESS = ("system.posix_acl_access", "system.nfs4_acl", "security.selinux")
# Some file systems, and all of Windows, cannot sync a folder or keep permissions.
_UNSUPPORTED = {errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.ENOTTY, errno.EPERM}


@contextlib.contextmanager
def atomic_write(
    path: PathLike, mode: str = "wb", *, encoding: str | None = None, newline: str | None = None
) -> Iterator[IO[Any]]:
    """Open a file that replaces `path` when the block ends without an error, and is then on disk.

    Until then `path` stays as it was, whatever happens. Text is UTF-8 unless `encoding` is given.
    """
    if mode not in _MODES:
        raise ValueError(f"atomic_write writes a whole file, in mode 'wb' or 'w', not {mode!r}")
    encoding = encoding if "b" in mode else encoding or "utf-8"
    target, old = _resolve(local_path(path, "atomic_write"))
    folder = os.path.dirname(target)
    sweep(folder)
    with _temporary(target, old) as (temporary, handle):
        # The caller may close the file, and the descriptor must outlive that.
        file = open(handle.fileno(), mode, encoding=encoding, newline=newline, closefd=False)  # noqa: SIM115
        try:
            yield file
        except BaseException:
            with contextlib.suppress(OSError):  # as on a full disk. The first error matters.
                file.close()
            raise
        file.close()
        _sync(handle.fileno())
        if os.name == "nt":
            handle.close()  # there an open file cannot be renamed
        os.replace(temporary, target)
    sync_folder(folder)


def sync_folder(folder: str) -> None:
    with _unless_unsupported():
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache."""
    fcntl: Any = sys.modules.get("fcntl")  # which `leftovers` has imported, where there is one
    if (command := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        with _unless_unsupported():  # as on a network share
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


def _resolve(path: str) -> tuple[str, os.stat_result | None]:
    try:
        old = os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):
            raise
        old = None
    if old is not None and stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError(errno.EISDIR, "A folder cannot be replaced by a file", path)
    if old is not None and not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Only a regular file can be replaced", path)
    return os.path.realpath(path), old


@contextlib.contextmanager
def _temporary(target: str, old: os.stat_result | None) -> Iterator[tuple[str, IO[bytes]]]:
    for _ in range(_MOST_TRIES):
        temporary = temporary_name(target)
        with writing(temporary):
            try:
                descriptor = os.open(temporary, _NEW_FILE, 0o666 if old is None else 0o600)
            except OSError as error:
                raise OSError(error.errno, error.strerror, target) from error
            with open(descriptor, "wb", buffering=0) as handle:
                if not claim(descriptor, temporary):
                    continue
                if old is not None and hasattr(os, "fchown"):
                    _copy_permissions(descriptor, target, old)
                yield temporary, handle
                return
    raise OSError(errno.ENOENT, "Each new file in its folder vanishes at once", target)


def _copy_permissions(descriptor: int, target: str, old: os.stat_result) -> None:
    for owner in -1, old.st_uid:  # anyone in the group may keep that, and only root the owner
        with _unless_unsupported():
            os.fchown(descriptor, owner, old.st_gid)
    mode = stat.S_IMODE(old.st_mode)
    is_whole = _copy_attributes(descriptor, target)
    if not is_whole or os.fstat(descriptor).st_gid != old.st_gid:
        mode &= ~0o070 | mode << 3  # these bits were for other people than they would be now
    with _unless_unsupported():
        os.fchmod(descriptor, mode)


def _copy_attributes(descriptor: int, target: str) -> bool:
    """Access lists and labels, in place of those that the folder gave it. Returns whether all."""
    if not hasattr(os, "listxattr"):
        return True
    old: dict[str, bytes] = {}
    with contextlib.suppress(OSError):  # the file system has none, or the file is gone
        old = {name: os.getxattr(target, name) for name in os.listxattr(target) if name in _ACCESS}
    is_whole = True
    for name in _ACCESS:
        try:
            if name in old:
                os.setxattr(descriptor, name, old[name])
            elif name == _ACCESS[0]:
                os.removexattr(descriptor, name)
        except OSError:
            is_whole &= name not in old or name != _ACCESS[0]
    return is_whole


@contextlib.contextmanager
def _unless_unsupported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
