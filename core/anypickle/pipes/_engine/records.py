"""One stage's position as data. docs/format.md describes it."""

import copy
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._errors import StateError
from .._memory.encoding import Entries, from_fields, lost_in
from .graph import stages_of
from .iterators import check_replayable, first_fields_of
from .node import Cursor, Position, is_replayed, own_method
from .remembering import changes_of, check_whole, memory_of, warn_of_missed

FORMAT_VERSION = 2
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
    if cursor.unfinished:
        record["unfinished"] = list(cursor.unfinished)
    changes = changes_of(node)
    if is_replayed(node):
        record["own"] = []
        if cursor.has_begun:
            check_replayable(node)
        if cursor.is_finished:
            record["origin"] = None
        elif cursor.origin is not None:  # the pass will be made again, and make these anew
            changes = {path: changes[path] for path in changes.keys() - lost_in(changes).keys()}
    elif cursor.pending is not None:
        record["own"] = list(cursor.pending)
    else:
        record["own"] = [own_method(node, "state_dict")()] if _has_own_state(node) else []
    return record | {"memory": changes} if changes else record


def whole_record_of(node: Any) -> Record:
    """Return `record_of(node)` for a state, which must lack nothing that the stage remembers."""
    if node._cursor.has_lost_items:
        raise StateError(
            f"the position of {node!r} cannot be saved: an exception left the stage after it had "
            "taken items from its input, and those would be lost. Resume from an earlier save."
        )
    record = record_of(node)
    check_whole(node, record.get("memory", {}))
    if origin := record["origin"]:
        earlier = zip(stages_of(node), [*origin["upstream"], origin], strict=False)
        for stage, each in earlier:
            check_whole(stage, each.get("memory", {}))
    if node._is_built_in and record["own"]:
        check_whole(node, record["own"][0].get("memory", {}))
    return record


def copied(records: list[Record]) -> list[Record]:
    """Return a deep copy. A memory's entries are copies already, and are never changed."""
    memories = (each["memory"] for each in records if "memory" in each)
    return copy.deepcopy(records, {id(memory): memory for memory in memories})


def check_format(what: str, saved: dict[str, Any]) -> None:
    if saved["format"] > FORMAT_VERSION:
        raise StateError(f"the {what} has the newer format {saved['format']}. Upgrade anypickle.")


def is_well_formed(record: Any) -> bool:
    kinds: dict[str, Any] = {**_FIELDS, "own": list}
    return (
        isinstance(record, dict)
        and isinstance(record.get("memory", {}), dict)
        and isinstance(record.get("unfinished", []), list)
        and all(name in record and isinstance(record[name], kind) for name, kind in kinds.items())
    )


def apply_records(pairs: list[tuple[Any, Record]]) -> None:
    """Take each stage to the position in its record. The stages' functions may share variables."""
    cursors = (node._cursor for node, _ in pairs)
    used = [each for each in cursors if each.memory is not None or any(each.loaded_memory)]
    for node, _ in pairs:
        node._cursor.invalidate()
        remember_beginning(node)
    for cursor in used:
        cursor.memory.rewind()
    replacements: dict[int, Any] = {}
    for node, record in pairs:
        take_position(node, record)
        if node._is_built_in:
            node.take_pending()
        elif is_replayed(node):
            node._cursor.pending = None
        elif node._cursor.pending is None:
            reset_own_state(node)
        if (memory := node._cursor.memory) is not None:
            warn_of_missed(node, memory.put(_memory_in(node, record), replacements))


def _memory_in(node: Any, record: Record) -> Entries:
    has_fields = is_replayed(node) and record["own"]  # as in format 1
    return from_fields(record["own"][0]) if has_fields else record.get("memory", {})


def take_position(node: Any, record: Record) -> None:
    vars(node._cursor).update({name: record[name] for name in _FIELDS})
    node._cursor.pending = tuple(record["own"]) or None
    node._cursor.unfinished = tuple(record.get("unfinished", ()))
    node._cursor.has_lost_items = False


def remember_beginning(node: Any) -> None:
    cursor = node._cursor
    if not node._is_built_in and cursor.first_fields is None:
        cursor.first_fields = first_fields_of(node)
        if _is_reset_for_it(node):
            cursor.initial = (copy.deepcopy(own_method(node, "state_dict")()),)
    memory_of(node)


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


def pipe(cls: type, saved: dict[str, Any]) -> Any:
    return placed(object.__new__, (cls,), saved)


def placed(make: Callable[..., Any], arguments: tuple[Any, ...], saved: dict[str, Any]) -> Any:
    """A stage at its saved position. Its attributes come afterwards."""
    check_format("pipe", saved)
    stage, cursor = make(*arguments), Cursor(saved["arguments"])
    object.__setattr__(stage, "_cursor", cursor)
    take_position(stage, saved["position"])
    cursor.initial, cursor.first_fields = saved["initial"], saved["first_fields"]
    undo = saved.get("first_memory", {})
    if saved["format"] == 1 and is_replayed(stage):
        undo = from_fields(saved["first_fields"] or {})
    cursor.loaded_memory = undo, _memory_in(stage, saved["position"])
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
    position = whole_record_of(stage)
    first = changes_of(stage, backwards=True) if "memory" in position or position["origin"] else {}
    return {
        **({"first_memory": first} if first else {}),
        "format": FORMAT_VERSION,
        "position": position,
        "arguments": cursor.arguments,
        "initial": cursor.initial,
        "first_fields": cursor.first_fields,
    }
