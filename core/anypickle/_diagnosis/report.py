"""The report of `explain`: why an object does not serialize, and what makes its payload big."""

from types import FunctionType
from typing import Any

from .._backends.backend import Backend
from .._publishing import publish
from .problems import Location, Problem, find_problems, remarks_on, whereabouts
from .tree import ObjectTree

_SHOWN_PROBLEMS, _SHOWN_PARTS = 10, 5
# A part is large from this share of the whole, and this many bytes.
_LARGE_SHARE, _LARGE_SIZE = 0.05, 1000


class Part(Location):
    """A part of the payload, with an estimate of the bytes that it and all below it take."""

    def __init__(self, tree: ObjectTree, node: int, size: int) -> None:
        super().__init__(tree, node, "obj")
        self.size = size
        obj = tree.objects[node]
        if type(obj) is FunctionType:
            self.what = f"function, {whereabouts(obj)}"
        else:
            is_class = issubclass(type(obj), type)
            self.what = f"class {obj.__name__}" if is_class else type(obj).__name__

    def __repr__(self) -> str:
        return f"{_amount(self.size):>9}  {self.short_path} ({self.what})"


class Report:
    """What `explain` found. It is true if the object serializes."""

    def __init__(self, tree: ObjectTree, backend: Backend, outcome: int | Exception) -> None:
        size, error = (outcome, None) if isinstance(outcome, int) else (None, outcome)
        self._subject = type(tree.objects[0]).__name__
        self._remarks = remarks_on(error) if error else []
        #: The backend's name. Of a chain, the link that succeeded, or else the last.
        self.backend = backend.name
        #: Whether `dumps` succeeds.
        self.ok = error is None
        #: The payload's size in bytes, if there is one.
        self.size = size
        self.problems: list[Problem] = find_problems(tree, backend, error, "obj") if error else []
        totals = tree.total_sizes()
        #: The largest parts, each as deep as it can be named.
        self.largest = _by_size(tree, totals, _large_nodes(tree, totals))
        #: The functions and classes that travel by value, methods aside.
        self.by_value = _by_size(tree, totals, _by_value_nodes(tree))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.size is None:
            lines = [f"cannot serialize {self._subject} with backend {self.backend!r}"]
        else:
            size = _amount(self.size)
            lines = [f"{self._subject} serializes with backend {self.backend!r}, in {size}"]
        for problem in self.problems[:_SHOWN_PROBLEMS]:
            lines += f"  {problem!r}", f"    {problem.way_out}"
        lines += _count_rest(self.problems, _SHOWN_PROBLEMS)
        lines += (f"  {remark}" for remark in self._remarks)
        for heading, parts in ("Largest parts:", self.largest), ("By value:", self.by_value):
            if parts:
                lines += heading, *map(repr, parts[:_SHOWN_PARTS])
                lines += _count_rest(parts, _SHOWN_PARTS)
        return "\n".join(lines)


def _large_nodes(tree: ObjectTree, totals: list[int]) -> list[int]:
    threshold = max(_LARGE_SHARE * totals[0], _LARGE_SIZE)
    named = {0}
    for node, total in enumerate(totals):
        # An array's buffer has no name of its own, and is reported as the array.
        is_large = total >= threshold and tree.parents[node] in named
        if is_large and not tree.step(node).startswith(".__reduce__"):
            named.add(node)
    return list(named - {0} - {tree.parents[node] for node in named})


def _by_value_nodes(tree: ObjectTree) -> list[int]:
    def is_method(node: int) -> bool:
        parent = tree.parents[node]
        holders = (parent, tree.parents[parent]) if parent >= 0 else ()
        is_in_a_class = any(n >= 0 and issubclass(type(tree.objects[n]), type) for n in holders)
        return type(tree.objects[node]) is FunctionType and is_in_a_class

    return [n for n, found in tree.findings.items() if found.is_by_value and not is_method(n)]


def _by_size(tree: ObjectTree, totals: list[int], nodes: list[int]) -> list[Part]:
    return [Part(tree, node, totals[node]) for node in sorted(nodes, key=lambda n: -totals[n])]


def _count_rest(everything: list[Any], shown: int) -> list[str]:
    return [f"  ... and {len(everything) - shown:,} more"] if len(everything) > shown else []


def _amount(size: float) -> str:
    for unit in "bytes", "kB", "MB", "GB":
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} {unit}" if unit == "bytes" else f"{size:.1f} {unit}"


publish("anypickle._rebuild", [Part, Report])
