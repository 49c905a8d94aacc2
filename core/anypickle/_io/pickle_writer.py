"""Writing bare pickles, one after another with one memo, with a backend's pickler."""

from collections.abc import Iterator
from typing import Any

from .._backends.backend import Backend, BufferCallback, Bytes, Chunks, links_of
from .._backends.payload import python_check, views_of
from .._backends.pickler_backend import PicklerBackend
from .._base.errors import BackendError
from .._base.scope import call_with
from .._diagnosis.context import DumpContext
from .memo import Memo, WrittenMemo, preload_memo
from .overrides import Overrides, overrides_in_force
from .writing import first_success


def check_has_picklers(backend: Backend, user: str) -> None:
    for link in links_of(backend):
        if not isinstance(link, PicklerBackend):
            raise BackendError(
                f"backend {link.name!r} has no pickler, which anypickle.{user} needs. Choose one "
                "that has, such as 'auto', or use anypickle.dump and anypickle.load."
            )


class PickleWriter:
    """A backend's pickler, which is replaced with its memo whenever another class is called for."""

    def __init__(
        self,
        backend: Backend,
        protocol: int,
        fix_imports: bool,
        buffer_callback: BufferCallback | None,
    ) -> None:
        self._backend, self._protocol = backend, protocol
        self._buffers = _Buffers(buffer_callback, withholds=len(links_of(backend)) > 1)
        self._options = {} if fix_imports else {"fix_imports": False}
        self._chunks: Chunks = []
        self._written = WrittenMemo()
        self._pickler: Any = None
        self._writer: Backend | None = None
        #: The memo, while there is no pickler.
        self._memo: Memo = {}

    @property
    def memo(self) -> Any:
        self._written.forget()  # the caller may change it
        return self._memo if self._pickler is None else self._pickler.memo

    @memo.setter
    def memo(self, memo: Any) -> None:
        self._pickler, self._memo = None, dict(memo.copy())
        self._written.forget()

    def write(self, obj: Any, overrides: Overrides, is_fast: bool) -> list[Bytes]:
        """One pickle in pieces. After a failure, the memo is as it was."""

        def writer_for(link: Any) -> Backend:
            writer: Backend = link._with_pickler(overrides.pickler_class(link.pickler_class))
            return writer

        def write(link: Backend) -> list[Bytes]:
            return self._write(obj, writer_for(link), is_fast)

        context = DumpContext(
            self._protocol,
            writer_for=writer_for,
            is_elsewhere=lambda part: overrides.persistent_id(part) is not None,
            is_callers=lambda error: error is overrides.error,
        )
        try:
            return call_with(
                overrides_in_force, overrides, first_success, obj, self._backend, write, context
            )
        finally:
            overrides.error = None  # its traceback leads back here

    def _write(self, obj: Any, writer: Any, is_fast: bool) -> list[Bytes]:
        if self._pickler is None or writer is not self._writer:
            self._start(writer, self.memo.copy())
        self._written.before_dump(self._pickler)
        try:
            prefix = self._dump(obj, writer, is_fast)
            pieces = views_of(self._chunks)
        except BaseException:
            self._memo, self._pickler = self._written.part_of(self._pickler), None
            raise
        finally:
            self._chunks.clear()
            self._buffers.reset()
        if getattr(self._pickler, "wrote_bytecode", False):
            prefix = python_check(self._protocol) + prefix
        pieces = [prefix, *pieces] if prefix else pieces
        self._written.after_dump(pieces)
        return pieces

    def _dump(self, obj: Any, writer: Any, is_fast: bool) -> bytes:
        """Fills the chunks, and returns the opcodes that must come before them."""
        self._pickler.fast = is_fast
        self._pickler.dump(obj)
        pairs, is_outdated = (
            writer.memo_stand_ins(self._pickler, self._chunks),
            self._buffers.show(),
        )
        if not (pairs or is_outdated):
            return b""
        memo = self._written.part_of(self._pickler)
        prefix = preload_memo(memo, (pair for pair in pairs if id(pair[0]) not in memo))
        if prefix or is_outdated:
            self._start(writer, memo)
            self._pickler.fast = is_fast
            self._pickler.dump(obj)
        return prefix

    def _start(self, writer: Any, memo: Memo) -> None:
        self._chunks.clear()
        callback = self._buffers.callback and self._buffers.ask
        pickler = writer._new_pickler(self._chunks, self._protocol, callback, **self._options)
        if memo:
            pickler.memo = memo
        self._pickler, self._writer, self._memo = pickler, writer, {}


class _Buffers:
    """The caller's `buffer_callback`, which must see each buffer once, though a dump is repeated.

    In a chain it sees none until a link has succeeded.
    """

    def __init__(self, callback: Any, withholds: bool) -> None:
        self.callback, self._withholds = callback, withholds
        self.reset()

    def reset(self) -> None:
        self._withheld: list[Any] = []
        self._answers: list[object] = []
        self._replay: Iterator[object] | None = None

    def ask(self, buffer: Any) -> object:
        if self._replay is not None:
            return next(self._replay)
        if self._withholds:
            self._withheld.append(buffer)
            return False
        self._answers.append(self.callback(buffer))
        return self._answers[-1]

    def show(self) -> bool:
        """Returns whether the caller wants in the pickle what has been left out of it."""
        self._answers += map(self.callback, self._withheld)
        self._replay = iter(self._answers)
        return self._withholds and any(self._answers)
