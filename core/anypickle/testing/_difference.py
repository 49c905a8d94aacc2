"""The first difference between two outlines."""

from collections import Counter
from typing import Any

from ..introspection._parts import brief
from ._arrays import Array, first_differing_index
from ._outline import Node

_MEMBER = ".<member"
_SIGNATURE_DEPTH = 3


def first_difference(expected: list[Node], actual: list[Node]) -> str | None:
    # Each entry has its parent's position, so that a path is built only if it is needed.
    pairs, seen = [(0, 0, -1, "obj")], {(0, 0)}
    partners: tuple[dict[int, int], dict[int, int]] = {0: 0}, {0: 0}
    pending = [0]

    def path(position: int) -> str:
        steps = []
        while position >= 0:
            *_, position, step = pairs[position]
            steps.append(step)
        return "".join(reversed(steps))

    while pending:
        position = pending.pop()
        left, right = pairs[position][:2]
        old, new = expected[left], actual[right]
        if difference := _of_node(old, new):
            return path(position) + difference
        if old.has_identity and new.has_identity:
            if (first := partners[0].setdefault(left, position)) != position:
                return f"{path(position)}: was the same object as {path(first)}, and is now another"
            if (first := partners[1].setdefault(right, position)) != position:
                return f"{path(position)}: was a separate object, and is now {path(first)}"
        if old.parts is None or new.parts is None:
            continue
        before, after = _keyed(old.parts, expected), _keyed(new.parts, actual)
        for key in before.keys() ^ after.keys() and [*before, *after]:
            if key not in after:
                return f"{path(position)}{before[key][0]}: is missing from the copy"
            if key not in before:
                return f"{path(position)}{after[key][0]}: is only in the copy"
        first_new = len(pairs)
        for key, (step, number) in before.items():
            if (pair := (number, after[key][1])) not in seen:
                seen.add(pair)
                pairs.append((*pair, position, step))
        pending += range(len(pairs) - 1, first_new - 1, -1)
    return None


def _keyed(parts: list[tuple[str, int]], nodes: list[Node]) -> dict[Any, tuple[str, int]]:
    """Parts by what pairs them. A set's order and a key's repr may differ between processes."""
    keyed, counts = {}, Counter[Any]()
    key: Any = None
    is_value = False
    for step, number in parts:
        if is_value:  # an entry follows its key
            key, is_value = (key, "value"), False
        else:
            is_value = step.startswith(".<key")
            is_anonymous = is_value or step.startswith(_MEMBER)
            name = _signature(number, nodes, _SIGNATURE_DEPTH) if is_anonymous else step
            counts[name] += 1
            key = name, counts[name]
        keyed[key] = step, number
    # So that a lost entry is reported as `['k']`, not as its key.
    return dict(sorted(keyed.items(), key=lambda item: item[1][0].startswith(".<key")))


def _signature(number: int, nodes: list[Node], depth: int) -> str:
    node = nodes[number]
    is_opened = depth and node.kind not in ("function", "type")
    inner = [(step, _signature(n, nodes, depth - 1)) for step, n in node.parts or () if is_opened]
    named = sorted(
        t if step.startswith((_MEMBER, ".<key", "[<")) else step + t for step, t in inner
    )
    value = hex(node.value) if type(node.value) is int else repr(node.value)
    return f"{node.kind}({value}{named})"


def _of_node(old: Node, new: Node) -> str | None:
    if old.kind != new.kind:
        return f": was {_show(old)}, and is now {_show(new)}"
    if old.value == new.value:
        return None
    if not isinstance(old.value, Array):
        return f": was {brief(old.value)}, and is now {brief(new.value)}"
    for field in "dtype", "shape":
        if getattr(old.value, field) != getattr(new.value, field):
            was, now = getattr(old.value, field), getattr(new.value, field)
            return f".{field}: was {was}, and is now {now}"
    return f"{first_differing_index(old.value, new.value)}: this element differs"


def _show(node: Node) -> str:
    if node.kind == "NoneType":
        return "None"
    is_scalar = node.value is not None and not isinstance(node.value, Array)
    return f"{node.kind} {brief(node.value)}" if is_scalar else f"a {node.kind}"
