"""The default backend: by name where the receiver can import a thing, by value where not."""

import functools
import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, Literal

import anypickle
from anypickle import toolkit

from .._cloudpickle_marks import registered_modules
from ._dump_state import NOWHERE, DumpState, sends_main_by_value
from ._marker_texts import SUPPRESS, marker_texts_in
from ._pickler import AutoPickler, RecallingPickler
from ._private_apis import is_about_main

# An idle pickler keeps its memo's table, and clears all of it after each dump.
_LARGEST_REUSED = 2048
_FIRST_OF_SUPPRESS = SUPPRESS[0]


@functools.cache
@toolkit.delaying_forks()
def _import_verdicts() -> Any:
    from . import _verdicts as module  # which imports the repairs

    return module


class AutoBackend(anypickle.PicklerBackend):
    """Unless `main` says otherwise, a script's definitions go by name, a notebook's by value.

    Unless `code` says otherwise, code by value is bytecode, and in a checkpoint source.
    """

    name = "auto"
    leaves_basics_to_pickle = True
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})
    pickler_class = AutoPickler

    def __init__(
        self,
        *,
        main: Literal["name", "value"] | None = None,
        source_lines: bool = True,
        code: Literal["bytecode", "source", "prefer-source"] | None = None,
    ) -> None:
        if code not in (None, "bytecode", "source", "prefer-source"):
            raise ValueError(f"code must be 'bytecode', 'source' or 'prefer-source', not {code!r}")
        if main not in (None, "name", "value"):
            raise ValueError(f"main must be 'name' or 'value', not {main!r}")
        if not isinstance(source_lines, bool):
            raise TypeError(f"source_lines must be True or False, not {source_lines!r}")
        self._main = main
        self.pickler_options = {"main": main, "source_lines": source_lines, "code": code}
        # Making a pickler takes longer than writing a small dict.
        self._idle: dict[type, list[tuple[AutoPickler, list[Any]]]] = defaultdict(list)
        self._variants: dict[str, AutoBackend] = {}

    def encode(
        self, obj: Any, protocol: int, buffer_callback: Callable[[Any], object] | None
    ) -> tuple[list[Any], bool]:
        if protocol != 5 or buffer_callback is not None:
            return self._encode_with(obj, protocol, buffer_callback)
        idle = self._idle[self.pickler_class]  # the core's copies of a backend have other classes
        try:
            pickler, chunks = entry = idle.pop()
        except IndexError:
            # Under hooks and reducers the core has put another class here.
            is_bytecode = self.pickler_options["code"] in (None, "bytecode")
            recalls = self.pickler_class is AutoPickler and is_bytecode
            pickler, chunks = entry = self._new(protocol, None, recalls)
        pickler.root = obj
        try:
            _dump(pickler, obj)
        except Exception as error:
            self._blame_main(obj, pickler.state, error)
            raise
        state, body = pickler.state, chunks.pop()
        if (
            chunks
            or len(body) >= _LARGEST_REUSED
            # Looking for one byte first is much faster, and small messages seldom have it.
            or (_FIRST_OF_SUPPRESS in body and SUPPRESS in body)
            or (state and (state.libraries or pickler.libraries))
        ):
            if texts := marker_texts_in(pickler, [*chunks, body]):
                return self._encode_again(obj, protocol, None, texts)
            if chunks or len(body) >= _LARGEST_REUSED:
                return [*chunks, body], pickler.wrote_bytecode
        if pickler.needs_reset:
            pickler.reset()
        pickler.root = None
        pickler.clear_memo()
        idle.append(entry)
        return [body], state is not None and state.wrote_bytecode

    def reword_load_error(self, error: Exception) -> None:
        if isinstance(error, AttributeError | ImportError) and is_about_main(error):
            raise anypickle.LoadError(
                "the payload names a definition in the script that wrote it, and this process's "
                f'__main__ lacks it ({error}). Write it under backend("auto", main="value"), '
                "or move the definition into a module that both sides import."
            ) from error

    def safe_globals(self) -> Mapping[tuple[str, str], Callable[..., Any]]:
        from ._guards import GUARDS

        return GUARDS

    def memo_stand_ins(self, pickler: Any, chunks: Sequence[Any]) -> list[tuple[Any, Any]]:
        return marker_texts_in(pickler, chunks)

    def sends_main_by_value(self) -> bool:
        return sends_main_by_value(self._main)

    def for_remote_workers(self) -> anypickle.Backend:
        return self._defaulting("main", "value")

    def for_storage(self) -> anypickle.Backend:
        keeps_text_at_home = not self.pickler_options["source_lines"]
        return self if keeps_text_at_home else self._defaulting("code", "prefer-source")

    def _defaulting(self, option: str, value: str) -> anypickle.Backend:
        if self.pickler_options[option] is not None:
            return self
        if option not in self._variants:
            self._variants[option] = type(self)(**{**self.pickler_options, option: value})
        return self._variants[option]

    def leaves_to_pickle(self, cls: type) -> bool:
        verdict = _import_verdicts().on_class(cls, True, self._main, registered_modules())
        return bool(verdict.is_plain and verdict.is_by_name)

    def must_carry(self, obj: Any) -> bool:
        kind = type(obj)
        if kind is FunctionType or issubclass(kind, type):
            is_main = toolkit.is_from_main(obj) and sends_main_by_value(self._main)
            return is_main or toolkit.is_marked(obj, registered_modules())
        if kind is MethodType and not toolkit.is_found_by_name(obj):
            return True
        dump = self._dry_run_state(5, self._main)  # which imports the repairs

        from ._repairs.data.markers import is_the_receivers

        return is_the_receivers(dump, obj)

    def _encode_with(self, obj: Any, protocol: int, buffer_callback: Any) -> tuple[list[Any], bool]:
        answers: list[object] = []

        def ask(buffer: pickle.PickleBuffer) -> object:
            answers.append(buffer_callback(buffer))
            return answers[-1]

        pickler, chunks = self._new(protocol, None if buffer_callback is None else ask)
        try:
            pickler.dump(obj)
        except Exception as error:
            self._blame_main(obj, pickler.state, error)
            raise
        if texts := marker_texts_in(pickler, chunks):
            replay = iter(answers)  # the caller must see each buffer only once
            return self._encode_again(obj, protocol, answers and (lambda _: next(replay)), texts)
        return chunks, pickler.wrote_bytecode

    def _encode_again(
        self, obj: Any, protocol: int, buffer_callback: Any, texts: list[tuple[str, Any]]
    ) -> tuple[list[Any], bool]:
        """A pickler cannot be asked about a string, but it can be given a memo beforehand."""
        pickler, chunks = self._new(protocol, buffer_callback or None)
        memo: dict[int, Any] = {}
        prefix = toolkit.preload_memo(memo, texts)
        pickler.memo = memo
        pickler.dump(obj)
        return [prefix, *chunks], pickler.wrote_bytecode

    def _new(
        self, protocol: int, buffer_callback: Any, recalls: bool = False
    ) -> tuple[AutoPickler, list[Any]]:
        chunks: list[Any] = []
        file, options = SimpleNamespace(write=chunks.append), self.pickler_options
        cls = RecallingPickler if recalls else self.pickler_class
        return cls(file, protocol, buffer_callback=buffer_callback, **options), chunks

    def _dry_run_state(self, protocol: int, main: str | None) -> DumpState:
        return AutoPickler(NOWHERE, protocol, main=main, code=self.pickler_options["code"]).begin()

    def _blame_main(self, obj: Any, dump: DumpState | None, error: Exception) -> None:
        if self._main is not None or dump is None or not dump.sent_main_by_value:
            return
        if self._dry_run_state(dump.protocol, "name").can_write(obj):
            error.add_note(
                "This fails only because definitions in an interactive __main__ travel by value. "
                'If the receiver has them too, use backend("auto", main="name").'
            )


_dump = pickle.Pickler.dump


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [AutoBackend]
