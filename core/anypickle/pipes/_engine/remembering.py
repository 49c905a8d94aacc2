"""The memory of each stage: of its function, or of its attributes if it is resumed by replay."""

import functools
import warnings
from typing import Any

from ...introspection import digest
from ...introspection._functions import UNBOUND
from .._errors import StateError
from .._memory.encoding import Entries, lost_in
from .._memory.memory import Memory
from .._memory.variables import Variables, variables_in
from .graph import inputs_of, stages_of
from .iterators import made_by_iteration
from .node import Node, is_replayed


def memory_of(node: Any) -> Memory | None:
    """Return a stage's memory from before its first pass, which is noted now if it has had none."""
    cursor = node._cursor
    if cursor.memory is None and (root := _root_of(node)) is not None:
        special = functools.partial(_variables_of_stage, id(node), set(map(id, stages_of(node))))
        memory = Memory("stage" if root is node else "fn", root, special)
        (undo, changes), cursor.loaded_memory = cursor.loaded_memory, ({}, {})
        cursor.memory = memory.before(undo) if undo else memory
        # A function that went by name has left its globals and its class's attributes behind.
        warn_of_missed(node, [p for p in memory.put(changes) if not _was_too_large(changes[p])])
    return cursor.memory  # type: ignore[no-any-return]


def _root_of(node: Any) -> Any:
    if node._is_built_in:
        return node.function() if node.remember else None
    return node if is_replayed(node) else None


def _was_too_large(entry: Any) -> bool:
    """Return whether format 1 left a value to the serialized function that holds it."""
    return type(entry) is dict and "is" in entry


def _variables_of_stage(own: int, upstream: set[int], obj: Any) -> Variables | None:
    if not isinstance(obj, Node):
        return None
    if id(obj) == own and is_replayed(obj):
        made = made_by_iteration(obj)
        return {k: (None, v[1]) if k in made else v for k, v in variables_in(obj).items()}
    if id(obj) in upstream or not upstream.isdisjoint(map(id, stages_of(obj))):
        return {}  # the state has its position
    # Each use of a pipe that the code holds is a whole pass, so only its epoch lasts.
    found: Variables = {f"<input {at}>": (each, None) for at, each in enumerate(inputs_of(obj))}
    found["fn"] = _root_of(obj) if obj._is_built_in else None, None
    return found | {"epoch": (obj._cursor.epoch, functools.partial(setattr, obj._cursor, "epoch"))}


def changes_of(node: Any, backwards: bool = False) -> Entries:
    """Return what a stage's memory has changed since its first pass began, if it has had one."""
    cursor = node._cursor
    memory = memory_of(node) if any(cursor.loaded_memory) else cursor.memory
    return {} if memory is None else memory.changes(backwards)


def check_whole(node: Any, entries: Entries) -> None:
    """Refuse a state that would lack something which a stage remembers."""
    for path, reason in lost_in(entries).items():
        way_out = f"Give {type(node).__name__} a state_dict and a load_state_dict."
        if node._is_built_in:
            way_out = "Pass remember=False to the stage if its items do not depend on that."
        cause = f"{path} may have changed, and {reason}"
        raise StateError(f"the position of {node!r} cannot be saved: {cause}. {way_out}")


def settle_replay(memory: Memory, start: Entries, saved: Entries) -> list[str]:
    """Put the saved values back after a replay. Return the paths where it gave other ones.

    What the replay has left alone was changed by someone else, such as the training loop.
    """
    now = memory.changes()

    def differs(path: str, other: Entries) -> bool:
        return digest(_value_in(now, path)) != digest(_value_in(other, path))

    different = [path for path in now.keys() | saved.keys() if differs(path, saved)]
    if different:
        memory.put(saved)
    # Not a float, which may be a time.
    return sorted(p for p in different if differs(p, start) and type(now.get(p)) is not float)


def _value_in(entries: Entries, path: str) -> Any:
    """Return an entry without the flag that tells a new object from one changed in place."""
    entry = entries.get(path, UNBOUND)
    return {key: entry[key] for key in entry if key != "new"} if type(entry) is dict else entry


def warn_of_missed(stage: Any, paths: list[str]) -> None:
    if paths:
        warnings.warn(
            f"the code of {stage!r} had changed {', '.join(paths)}, which this state cannot give "
            "back: the code no longer has that variable, or an earlier release left it out.",
            RuntimeWarning,
            stacklevel=4,
        )
