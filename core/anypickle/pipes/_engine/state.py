"""A whole pipeline's position: `state_dict`, `load_state_dict`, `set_epoch` and `fast_forward`."""

import copy
import operator
from typing import Any, TypeVar

from ..._errors import summarize
from .._errors import StateError
from .driving import skip_items
from .graph import check_is_pipe, inputs_of, stages_of
from .node import Node, is_replayed, own_method
from .records import (
    FORMAT_VERSION,
    Record,
    apply_records,
    ask_listeners,
    check_format,
    copied,
    is_well_formed,
    load_own_state,
    record_of,
    remember_beginning,
    restored_by_us,
    whole_record_of,
)

AnyPipe = TypeVar("AnyPipe", bound=Node)
#: The setting of a source that is a digest of its items.
ITEMS = "digest of items"


def state_of(root: Node) -> dict[str, Any]:
    stages = stages_of(root)
    for stage in reversed(stages):
        ask_listeners(stage)
    records = copied(list(map(whole_record_of, stages)))
    return {"format": FORMAT_VERSION, "stages": _outline(stages), "positions": records}


def restore(root: Node, state: Any, *, is_for_a_loader: bool = False) -> None:
    if id(root) in restored_by_us.get():
        return
    if not is_for_a_loader:
        _check_not_restored(root)
    stages = stages_of(root)
    records = copied(_checked_records(state, _outline(stages)))
    _try_own_states(stages, records)
    apply_records(list(zip(stages, records, strict=True)))
    for stage in stages:
        stage._cursor.status = "restored"
    if not is_for_a_loader:
        _tell_listeners(root)


def select_epoch(root: Node, epoch: int) -> None:
    epoch = operator.index(epoch)
    if epoch < 0:
        raise ValueError(f"an epoch cannot be negative, as {epoch} is")
    # A training loop selects the epoch that it is resuming, too.
    if not (root._cursor.status == "restored" and root._cursor.epoch == epoch):
        drop_restored_position(root, epoch)
    _tell_listeners(root)


def drop_restored_position(root: Node, next_epoch: int) -> None:
    for stage in stages_of(root):
        stage._cursor.next_epoch = next_epoch
        if stage._cursor.status == "restored":
            stage._cursor.status = "not started" if stage._cursor.epoch < 0 else "iterating"
            stage._cursor.is_armed = False
    root._cursor.is_armed = False


def fast_forward(pipe: AnyPipe, n: int) -> AnyPipe:
    """Replay the first `n` items, so that the next loop goes on after them. Returns the pipe.

    The epoch is the one that is selected or unfinished, or else the next.
    """
    check_is_pipe(pipe)
    if operator.index(n) < 0:
        raise ValueError(f"cannot go to a negative position, as {n} is")
    _check_not_restored(pipe)
    cursor, stages = pipe._cursor, stages_of(pipe)
    before = [(stage, record_of(stage), stage._cursor.status) for stage in stages]
    if cursor.next_epoch is None and cursor.epoch >= 0 and not cursor.is_finished:
        for stage in stages:
            stage._cursor.next_epoch = max(stage._cursor.epoch, 0)
    items = iter(pipe)
    try:
        skip_items(pipe, items, n)
    except BaseException:
        apply_records([(stage, record) for stage, record, _ in before])
        for stage, _, status in before:
            stage._cursor.status = status
        raise
    cursor.kept, cursor.status = items, "restored"
    _tell_listeners(pipe)
    return pipe


def _tell_listeners(root: Node) -> None:
    for listener in root._cursor.listeners:
        listener.follow_pipe()


def _check_not_restored(root: Node) -> None:
    if root._cursor.status == "restored":
        raise StateError(
            f"{root!r} is already restored, and has not been iterated since. "
            "Iterate it first, or build the pipeline anew."
        )


def _outline(stages: list[Any]) -> list[dict[str, Any]]:
    numbers = {id(stage): number for number, stage in enumerate(stages)}
    return [
        {
            "stage": type(stage).__name__,
            "settings": stage.settings()
            if stage._is_built_in
            else stage._cursor.scalar_arguments(),
            "inputs": [numbers[id(below)] for below in inputs_of(stage)],
            "is_replayed": is_replayed(stage),
        }
        for stage in stages
    ]


def _checked_records(state: Any, ours: list[dict[str, Any]]) -> list[Record]:
    try:
        check_format("state", state)
        difference, records = _difference(state["stages"], ours), state["positions"]
        is_whole = len(records) == len(state["stages"]) and all(map(is_well_formed, records))
    except (AttributeError, LookupError, TypeError):
        is_whole = False
    if not is_whole:
        raise StateError(f"this {type(state).__name__} is not what a pipe's state_dict() returns")
    if difference:
        raise StateError(f"the state is of a differently built pipeline: {difference}")
    return list(records)


def _difference(theirs: list[dict[str, Any]], ours: list[dict[str, Any]]) -> str | None:
    saved, built = (", ".join(stage["stage"] for stage in side) for side in (theirs, ours))
    if saved != built:
        return f"it has the stages {saved}, and this pipe has {built}"
    for number, (old, new) in enumerate(zip(theirs, ours, strict=True), start=1):
        where = f"stage {number}, {new['stage']},"
        if list(old["inputs"]) != new["inputs"]:
            return f"{where} reads from other stages"
        if old["is_replayed"] != new["is_replayed"]:
            return f"{where} has a state_dict of its own in only one of them"
        # An argument that only one side has is an edit to the code.
        for name, value in new["settings"].items():
            if (was := old["settings"].get(name, value)) != value:
                if name == ITEMS:
                    return f"{where} has other items, or another order. Sort a list of files."
                return f"{where} has {name}={was!r} in the state, and {name}={value!r} here"
    return None


def _try_own_states(stages: list[Any], records: list[Record]) -> None:
    """If a stage refuses its state, the pipe and its live iterator stay as they were."""
    undo = []
    # A built-in stage is tried on a copy, so those come first.
    pairs = sorted(zip(stages, records, strict=True), key=lambda pair: not pair[0]._is_built_in)
    for stage, record in pairs:
        if is_replayed(stage) or not record["own"]:
            continue
        try:
            if stage._is_built_in:
                stage.check_state(record["own"][0])
                continue
            remember_beginning(stage)
            undo.append((stage, copy.deepcopy(own_method(stage, "state_dict")())))
            load_own_state(stage, record["own"][0])
        except Exception as error:
            for changed, earlier in reversed(undo):
                load_own_state(changed, earlier)
            raise StateError(f"{stage!r} cannot take its state: {summarize(error)}") from error
