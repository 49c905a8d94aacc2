"""The default backend: by name where the receiver can import a thing, by value where not."""

import functools
import pickle
from collections.abc import Callable, Mapping
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Literal

import anypickle
from anypickle import toolkit as toolkit
from anypickle.introspection import is_found_by_name, is_from_main

from .._cloudpickle_marks import registered_modules
from ._deep import LOWEST_PROTOCOL
from ._dump_state import NOWHERE, DumpState, sends_main_by_value
from ._modules_by_value import is_sent_whole
from ._pickler import AutoPickler, CachingPickler
from ._private_apis import is_about_main

# An idle pickler keeps its memo's table, and clears all of it after each dump.
_LARGEST_REUSED = 2048


class AutoBackend(anypickle.PicklerBackend):
    """Unless `main` says otherwise, a script's definitions go by name, a notebook's by value.

    The user's own modules go by name, and by value with `project="value"`. With `project="name"`,
    workers do not get the caller's version of them either.
    Unless `code` says otherwise, code by value is bytecode, and in a checkpoint source.
    Unless `credentials` says otherwise, such code takes all its globals, and in a checkpoint all
    but those that look like credentials.
    """

    name = "auto"
    leaves_basics_to_pickle = True
    capabilities = frozenset({"objects", "functions", "classes", "buffers"})
    pickler_class = AutoPickler

    def __init__(
        self,
        *,
        main: Literal["name", "value"] | None = None,
        project: Literal["name", "value"] | None = None,
        source_lines: bool = True,
        code: Literal["bytecode", "source", "prefer-source"] | None = None,
        credentials: Literal["send", "withhold"] | None = None,
    ) -> None:
        if credentials not in (None, "send", "withhold"):
            raise ValueError(f"credentials must be 'send' or 'withhold', not {credentials!r}")
        if code not in (None, "bytecode", "source", "prefer-source"):
            raise ValueError(f"code must be 'bytecode', 'source' or 'prefer-source', not {code!r}")
        if main not in (None, "name", "value"):
            raise ValueError(f"main must be 'name' or 'value', not {main!r}")
        if project not in (None, "name", "value"):
            raise ValueError(f"project must be 'name' or 'value', not {project!r}")
        if not isinstance(source_lines, bool):
            raise TypeError(f"source_lines must be True or False, not {source_lines!r}")
        self._main, self.project = main, project
        self.pickler_options = {
            "main": main,
            "project": project,
            "source_lines": source_lines,
            "code": code,
            "credentials": credentials,
        }
        # Making a pickler takes longer than writing a small dict.
        self._idle: list[tuple[Any, list[Any]]] = []
        self._variants: dict[str, AutoBackend] = {}
        self._has_cache = code in (None, "bytecode")

    def encode(
        self, obj: Any, protocol: int, buffer_callback: Callable[[Any], object] | None
    ) -> tuple[list[Any], bool]:
        cls = self.pickler_class  # under hooks and reducers, a subclass of the core's
        is_plain = cls is AutoPickler and protocol == 5 and buffer_callback is None
        is_usual = is_plain and self._has_cache
        answers: list[object] = []
        try:
            pickler, chunks = entry = (self._idle if is_usual else []).pop()
        except IndexError:
            file = SimpleNamespace(write=(chunks := []).append)
            cls, options = CachingPickler if is_usual else cls, self.pickler_options
            ask = buffer_callback and functools.partial(_ask_and_note, buffer_callback, answers)
            pickler = cls(file, protocol, buffer_callback=ask, **options)
            entry = pickler, chunks
        pickler.root = obj
        try:
            _dump(pickler, obj)
        except Exception as error:
            if not isinstance(error, RecursionError) or protocol < LOWEST_PROTOCOL:
                self._blame_main(obj, pickler.state, error)
                raise
            chunks.clear()
        if not chunks:
            return self._encode_deep(obj, pickler, protocol, buffer_callback, answers)
        state, body = pickler.state, chunks.pop()
        if chunks or len(body) >= _LARGEST_REUSED or not is_usual:
            chunks = list(map(state.once.as_it_was, chunks)) if state else chunks
            return [*chunks, body], pickler.wrote_bytecode
        if pickler.needs_reset:
            pickler.reset()
        pickler.root = None
        pickler.clear_memo()
        self._idle.append(entry)
        return [body], state is not None and state.wrote_bytecode

    def _encode_deep(
        self, obj: Any, failed: Any, protocol: int, buffer_callback: Any, answers: list[object]
    ) -> tuple[list[Any], bool]:
        """Start again after a pickler has run out of stack, with the results that it got."""
        once, known = failed.state and failed.state.once, iter(answers)
        failed.clear_memo()
        asked = self.pickler_class(NOWHERE, protocol, **self.pickler_options)
        asked.root = obj
        state = asked.begin()
        state.once = once or state.once

        def ask(buffer: Any) -> object:
            """The buffers come in the same order, and the caller must see each only once."""
            answer = next(known, ask)
            return buffer_callback(buffer) if answer is ask else answer

        try:
            return [state.deep_writer(asked, buffer_callback and ask)(obj)], state.wrote_bytecode
        except Exception as error:
            self._blame_main(obj, state, error)
            raise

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

    def sends_main_by_value(self) -> bool:
        return sends_main_by_value(self._main)

    def for_remote_workers(self) -> anypickle.Backend:
        return self._defaulting("main", "value")

    def with_project_by_value(self) -> anypickle.Backend:
        return self._defaulting("project", "value")

    def for_storage(self) -> anypickle.Backend:
        keeps_text_at_home = not self.pickler_options["source_lines"]
        discreet = self._defaulting("credentials", "withhold")
        return discreet if keeps_text_at_home else discreet._defaulting("code", "prefer-source")

    def _defaulting(self, option: str, value: str) -> "AutoBackend":
        if self.pickler_options[option] is not None:
            return self
        if option not in self._variants:
            self._variants[option] = type(self)(**{**self.pickler_options, option: value})
        return self._variants[option]

    def must_carry(self, obj: Any) -> bool:
        kind = type(obj)
        if kind is FunctionType or issubclass(kind, type):
            is_main = is_from_main(obj) and sends_main_by_value(self._main)
            return is_main or is_sent_whole(obj, registered_modules(), self.project)
        if issubclass(kind, ModuleType):
            return is_sent_whole(obj, registered_modules(), self.project)
        if kind is MethodType and not is_found_by_name(obj):
            return True
        dump = self._dry_run_state(5, self._main)  # which imports the repairs

        from ._repairs.data.sentinels import goes_by_reference

        return goes_by_reference(dump, obj)

    def _dry_run_state(self, protocol: int, main: str | None) -> DumpState:
        return AutoPickler(NOWHERE, protocol, **{**self.pickler_options, "main": main}).begin()

    def _blame_main(self, obj: Any, dump: DumpState | None, error: Exception) -> None:
        if self._main is not None or dump is None or not dump.sent_main_by_value:
            return
        by_name = self._dry_run_state(dump.protocol, "name")
        by_name.once, by_name.is_deep = dump.once, dump.protocol >= LOWEST_PROTOCOL
        if not isinstance(error, RecursionError) and by_name.can_write(obj):
            error.add_note(
                "This fails only because definitions in an interactive __main__ travel by value. "
                'If the receiver has them too, use backend("auto", main="name").'
            )


_dump = pickle.Pickler.dump


def _ask_and_note(buffer_callback: Any, answers: list[object], buffer: Any) -> object:
    answers.append(buffer_callback(buffer))
    return answers[-1]


@anypickle.hookimpl
def anypickle_backends() -> list[type[anypickle.Backend]]:
    return [AutoBackend]
