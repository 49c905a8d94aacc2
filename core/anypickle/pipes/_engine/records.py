"""One stage's position as data. docs/format.md describes it."""

import copy
import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .errors import StateError
from .fields import changed_among, check_replayable, fields_of, set_fields
from .graph import stages_of
from .memory import Memory, differing, memory_of, put_back, unseen_in
from .node import Cursor, Position, is_replayed, own_method

FORMAT_VERSION = 1
_FIELDS = inspect.get_annotations(Position)

Record = dict[str, Any]

#: While a stage loads its own state, the ids of those above it. It may pass on their old states,
#: which must not count: at each new epoch they would take the inputs back to the first.
restored_by_us: ContextVar[frozenset[int]] = ContextVar("anypickle.restoring", default=frozenset())


def record_of(node: Any) -> Record:
    """It shares buffered items with the stage."""
    cursor = node._cursor
    record = {name: getattr(cursor, name) for name in _FIELDS}
    record["is_armed"] = cursor.epoch >= 0 and (cursor.is_armed or not cursor.has_begun)
    # Once loaded, an input that someone else had iterated would look as if it had been restored.
    record["starts_afresh"] = cursor.epoch < 0 and (
        cursor.starts_afresh or not any(s._cursor.has_restored_position for s in stages_of(node))
    )
    if is_replayed(node):
        record["own"] = _replay_fields(node, record)
    elif cursor.pending is not None:
        record["own"] = list(cursor.pending)
    else:
        record["own"] = [own_method(node, "state_dict")()] if _has_own_state(node) else []
    now, first = _memories(node)
    if changed := differing(now, first) | (
        unseen_in(now) if cursor.has_begun or cursor.epoch > 0 else {}
    ):
        record["memory"] = changed
    return record


def _memories(node: Any) -> tuple[Memory, Memory]:
    """What its function remembers now, and did before the first pass."""
    cursor, function = node._cursor, node.function() if node._is_built_in else None
    if saved := cursor.saved_memory:
        cursor.saved_memory = None
        # A function that went by name has left its globals and its class's attributes behind.
        lost = set(put_back(function, saved)) - unseen_in(saved).keys()
        warn_of_lost(node, sorted(lost), "keep it in an object that the pipe holds")
    now = {} if function is None else memory_of(function)
    return now, now | (cursor.first_memory or cursor.loaded_memory or {})


def warn_of_lost(stage: Any, paths: list[str], advice: str) -> None:
    if paths:
        warnings.warn(
            f"the function of {stage!r} had changed {', '.join(paths)}, which a state cannot "
            f"hold. Unless that is only a cache, the items will differ: {advice}.",
            RuntimeWarning,
            stacklevel=4,
        )


def check_format(what: str, saved: dict[str, Any]) -> None:
    if saved["format"] > FORMAT_VERSION:
        raise StateError(f"the {what} has the newer format {saved['format']}. Upgrade anypickle.")


def is_well_formed(record: Any) -> bool:
    kinds: dict[str, Any] = {**_FIELDS, "own": list}
    return (
        isinstance(record, dict)
        and isinstance(record.get("memory", {}), dict)
        and all(name in record and isinstance(record[name], kind) for name, kind in kinds.items())
    )


def apply_record(node: Any, record: Record) -> list[str]:
    """Returns the paths of what its function remembered, and cannot be given again."""
    cursor = node._cursor
    cursor.invalidate()
    remember_beginning(node)
    take_position(node, record)
    if node._is_built_in:
        node.take_pending()
        now, first = _memories(node)
        return put_back(node.function(), differing(first, now) | record.get("memory", {}))
    if is_replayed(node):
        cursor.pending = None
        for fields in changed_among(cursor.first_fields, fields_of(node)), *record["own"]:
            set_fields(node, fields)
    elif cursor.pending is None:
        reset_own_state(node)
    return []


def take_position(node: Any, record: Record) -> None:
    vars(node._cursor).update({name: record[name] for name in _FIELDS})
    node._cursor.pending = tuple(record["own"]) or None


def remember_beginning(node: Any) -> None:
    cursor = node._cursor
    if node._is_built_in and cursor.first_memory is None:
        cursor.first_memory = _memories(node)[1]
    if not node._is_built_in and cursor.first_fields is None:
        cursor.first_fields = fields_of(node)
        if _is_reset_for_it(node):
            cursor.initial = (copy.deepcopy(own_method(node, "state_dict")()),)


def load_own_state(node: Any, state: Any) -> None:
    token = restored_by_us.set(frozenset(map(id, stages_of(node))))
    try:
        own_method(node, "load_state_dict")(copy.deepcopy(state))
    finally:
        restored_by_us.reset(token)


def reset_own_state(node: Any) -> None:
    node._cursor.pending = None
    if _is_reset_for_it(node):
        load_own_state(node, node._cursor.initial[0])
    elif (reset := getattr(type(node), "reset", None)) is not None:
        reset(node)


def _is_reset_for_it(node: Any) -> bool:
    return not hasattr(type(node), "reset") and not is_replayed(node)


def _has_own_state(node: Any) -> bool:
    """Outside a pass, a stage that is reset for it may still show its last one's position."""
    is_in_pass = node._cursor.has_begun and not node._cursor.is_finished
    return is_in_pass or not _is_reset_for_it(node)


def _replay_fields(node: Any, record: Record) -> list[Any]:
    cursor, now = node._cursor, fields_of(node)
    if cursor.has_begun:
        check_replayable(node)
    first = now if cursor.first_fields is None else cursor.first_fields
    if cursor.origin is None or cursor.is_finished:
        record["origin"] = None
    elif not cursor.origin["is_reduced"]:
        # The pass will be made again, from the fields that it began with.
        fields = changed_among(cursor.origin["fields"], first, now)
        record["origin"] = {**cursor.origin, "fields": fields, "is_reduced": True}
    return [changed_among(now, first)]


def pipe(cls: type, saved: dict[str, Any]) -> Any:
    return placed(object.__new__, (cls,), saved)


def placed(make: Callable[..., Any], arguments: tuple[Any, ...], saved: dict[str, Any]) -> Any:
    """A stage at its saved position. Its attributes come afterwards."""
    check_format("pipe", saved)
    stage, cursor = make(*arguments), Cursor(saved["arguments"])
    object.__setattr__(stage, "_cursor", cursor)
    take_position(stage, saved["position"])
    cursor.initial, cursor.first_fields = saved["initial"], saved["first_fields"]
    cursor.loaded_memory = saved.get("first_memory")
    cursor.saved_memory = saved["position"].get("memory")
    cursor.status = "not started" if cursor.epoch < 0 else "restored"
    if is_replayed(stage):
        cursor.pending = None
    return stage


def ask_listeners(stage: Any) -> None:
    """Before a save: other processes may have been reading copies of it."""
    for listener in stage._cursor.listeners:
        listener.report_to_pipe()


def saved_form(stage: Any) -> dict[str, Any]:
    cursor = stage._cursor
    ask_listeners(stage)
    first = differing(*reversed(_memories(stage)))
    return {
        **({"first_memory": first} if first else {}),
        "format": FORMAT_VERSION,
        "position": record_of(stage),
        "arguments": cursor.arguments,
        "initial": cursor.initial,
        "first_fields": cursor.first_fields,
    }
