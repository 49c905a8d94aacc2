"""Finding the stages that a pipe reads from."""

import collections
import contextvars
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ... import state_hook
from ..._hooks.router import is_routed
from ...introspection import SCALARS, digest, reachable
from ...introspection._parts import attribute_parts
from ...toolkit import state_reducer
from .._memory.contents import is_buffer
from .node import Node

#: Set while only a stage's state is wanted, and not its position.
is_traversing = contextvars.ContextVar("anypickle.traverse", default=False)

_CONTAINERS = (list, tuple, set, frozenset, collections.deque)
_NOT_SEARCHED = (Node, type, FunctionType, ModuleType)
# A longer container is first searched in bulk, as most are data.
_LONG = 100


class Graph:
    """A stage, as `.pipe`, and the graphs of its `.inputs`. Iterating gives each stage once."""

    def __init__(self, pipe: Node) -> None:
        self.pipe = pipe
        self.inputs: list[Graph] = []

    def __iter__(self) -> Iterator[Node]:
        graphs = _inputs_first(self, lambda graph: graph.inputs)
        return (graph.pipe for graph in reversed(graphs))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        lines, seen, pending = [], set(), [(self, "", "")]
        while pending:
            graph, first, rest = pending.pop()
            is_new = id(graph) not in seen
            seen.add(id(graph))
            lines.append(f"{first}{graph.pipe!r}{'' if is_new else ' (as above)'}")
            for number, below in enumerate(reversed(graph.inputs if is_new else [])):
                branch, trunk = ("|- ", "|  ") if number else ("`- ", "   ")
                pending.append((below, rest + branch, rest + trunk))
        return "\n".join(lines)


def traverse(pipe: Node) -> Graph:
    """The graph of stages, found in the states that the state hook sees. It prints as a tree."""
    check_is_pipe(pipe)
    graphs = {id(pipe): Graph(pipe)}

    def below(graph: Graph) -> list[Graph]:
        inputs = inputs_of(graph.pipe, _hooks_view)
        graph.inputs = [graphs.setdefault(id(node), Graph(node)) for node in inputs]
        return graph.inputs

    # In a context of its own, where no caller's `state_hook` block takes this for a dump.
    contextvars.Context().run(_inputs_first, graphs[id(pipe)], below)
    return graphs[id(pipe)]


def check_is_pipe(*pipes: object) -> None:
    for pipe in pipes:
        if not isinstance(pipe, Node):
            raise TypeError(f"expected a pipe, not a {type(pipe).__name__}. Wrap it in source().")


def _attribute_values(obj: Any) -> list[Any]:
    return [v for step, v in attribute_parts(obj) if step not in ("._cursor", ".__weakref__")]


def _hooks_view(obj: Any) -> list[Any]:
    if not is_routed(type(obj)):
        return _attribute_values(obj)
    states: list[Any] = []
    is_traversing.set(True)
    with state_hook(lambda _, state: states.append(state)):
        reducer: Any = state_reducer(type(obj))
        return [reducer(obj, 5)[1], *states]


def inputs_of(node: Any, parts_of: Callable[[Any], list[Any]] = _attribute_values) -> list[Any]:
    """Iteration asks without the state hook, so that no hook takes an epoch for a dump."""
    if node._is_built_in:  # whose data and functions are not searched
        return list(node.inputs)

    def below(obj: Any) -> list[Any]:
        kind = type(obj)
        if obj is not node and (kind in SCALARS or issubclass(kind, _NOT_SEARCHED)):
            return []
        if obj is node or not issubclass(kind, (dict, *_CONTAINERS)):
            return parts_of(obj)
        held = [*dict.keys(obj), *dict.values(obj)] if issubclass(kind, dict) else list(obj)
        return held if len(obj) <= _LONG or _has_a_stage(held) else []

    return [obj for obj in reachable([node], below) if issubclass(type(obj), Node)][1:]


def _has_a_stage(held: list[Any]) -> bool:
    if SCALARS.issuperset(map(type, held)):
        return False
    seen: dict[int, Any] = {}
    digest(held, opaque=lambda v: issubclass(type(v), _NOT_SEARCHED) or is_buffer(v), seen=seen)
    return any(issubclass(kind, Node) for kind in set(map(type, seen.values())))


def stages_of(node: Node) -> list[Any]:
    """Each stage after its inputs, and `node` last."""
    return _inputs_first(node, inputs_of)


def _inputs_first(root: Any, below: Callable[[Any], list[Any]]) -> list[Any]:
    order, seen, pending = [], {id(root)}, [(root, iter(below(root)))]
    while pending:
        found = next((each for each in pending[-1][1] if id(each) not in seen), None)
        if found is None:
            order.append(pending.pop()[0])
        else:
            seen.add(id(found))
            pending.append((found, iter(below(found))))
    return order
