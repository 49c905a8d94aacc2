"""Objects that are hashed by their state, and are reached from it through a set or dict key.

pickle builds the container before it sets the state, so hashing fails or, worse, differs. Here
the fields that do not lead to such a container are set first, as seeds.
"""

import enum
import gc
from typing import Any

from anypickle import toolkit
from anypickle.toolkit import Call, Later

from . import rebuild
from ._graph import Cycle, Cycles, hashes_by_state
from ._job import Job, Reducer, customizes
from ._slots import is_plain_python, slot_values

_TRANSPARENT = (list, tuple, dict, set, frozenset)


def reducer_for(job: Job, kind: type) -> Reducer | None:
    if hashes_by_state(kind) and is_plain_python(kind) and not issubclass(kind, enum.Enum):
        return _reduce_hashed
    return None


def _reduce_hashed(job: Job, obj: Any) -> Any:
    if Cycles not in job.notes:
        job.notes[Cycles] = Cycles()
    cycle = job.notes[Cycles].around(obj, job.root)
    if cycle is None and not toolkit.state_reducer(type(obj)):
        return NotImplemented
    reduced = _as_usual(job, obj)
    if cycle is None or not _has_only_state(reduced):
        return reduced
    if cycle not in job.notes:
        job.notes[cycle] = _Plan(cycle)
        job.intercept(_create_blank)
    return job.notes[cycle].start(obj, reduced)


def _create_blank(job: Job, obj: Any) -> Any:
    """While seeds are being written, the cycle's other objects wait for their state."""
    plan = job.notes.get(job.notes[Cycles].known(obj))
    if plan is None or not plan.is_seeding or not _can_wait(type(obj)):
        return NotImplemented
    reduced = _as_usual(job, obj)
    return plan.postpone(obj, reduced) if _has_only_state(reduced) else reduced


def _as_usual(job: Job, obj: Any) -> Any:
    routed = toolkit.state_reducer(type(obj))
    return routed(obj, job.protocol) if routed else obj.__reduce_ex__(job.protocol)


def _has_only_state(reduced: Any) -> bool:
    if isinstance(reduced, str) or len(reduced) < 3 or reduced[2] is None:
        return False
    return all(part is None for part in reduced[3:])


def _can_wait(kind: type) -> bool:
    """Whether nothing but hashing can tell when an instance gets its state."""
    has_own_code = customizes(kind, "__reduce_ex__") and not toolkit.state_reducer(kind)
    if has_own_code or not is_plain_python(kind):
        return False
    # dataclasses and attrs write a __setstate__ for slots, which only assigns.
    setstate = getattr(kind, "__setstate__", None)
    return setstate is None or setstate.__module__.partition(".")[0] in ("dataclasses", "attr")


def _fields(obj: Any, state: Any) -> dict[str, Any]:
    """The attributes of `obj` that are in its state. The others are not meant to travel."""
    parts, sent = [state], {id(state)}
    for _ in range(2):  # a state may be a pair of dicts
        containers = (part for part in parts if type(part) in _TRANSPARENT)
        parts = [item for c in containers for item in (c.values() if type(c) is dict else c)]
        sent.update(map(id, parts))
    attributes = {**getattr(obj, "__dict__", {}), **slot_values(obj)}
    return {name: value for name, value in attributes.items() if id(value) in sent}


class _Plan:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        # With a __setstate__ or __reduce__ in the cycle, states keep pickle's order.
        kinds = set(map(type, cycle.members.values()))
        self._may_postpone = all(
            _can_wait(kind)
            or (issubclass(kind, _TRANSPARENT) and not customizes(kind, "__reduce__"))
            for kind in kinds
        )
        self.is_seeding = False
        self._seeded: set[int] = set()
        self._seeds: list[tuple[Any, dict[str, Any]]] = []
        self._mentioned: list[Any] = []
        self._postponed: list[Call] = []
        self._scanned: dict[int, bool] = {}

    def start(self, obj: Any, reduced: tuple[Any, ...]) -> Any:
        outer = self._seed(obj, reduced[2])
        steps = (
            Call(rebuild.set_fields, obj, outer),
            Later(self._write_seeds),
            Call(rebuild.replace_seeds, obj, reduced[2]),
        )
        return *reduced[:2], steps, None, None, rebuild.first

    def postpone(self, obj: Any, reduced: tuple[Any, ...]) -> Any:
        self._postponed.append(Call(rebuild.replace_seeds, obj, reduced[2]))
        return *reduced[:2], self._seed(obj, reduced[2]), None, None, rebuild.set_fields

    def _seed(self, obj: Any, state: Any) -> dict[str, Any]:
        """Returns the fields that lie outside the cycle, and queues the safe ones inside it."""
        self._seeded.add(id(obj))
        outer, inner = {}, {}
        for name, value in _fields(obj, state).items():
            if id(value) not in self._cycle.members:
                outer[name] = value
            elif self._may_postpone and self._is_safe(value):
                inner[name] = value
        if inner:
            self._seeds.append((obj, inner))
        return outer

    def _is_safe(self, value: Any) -> bool:
        """Whether writing it, with blanks for instances, fills no set or dict of the cycle."""
        if id(value) not in self._scanned:
            seen, pending, instances = set(), [value], []
            while pending:
                part = pending.pop()
                if id(part) in seen or id(part) not in self._cycle.members:
                    continue
                seen.add(id(part))
                if id(part) in self._cycle.containers and not isinstance(part, frozenset):
                    break
                if isinstance(part, _TRANSPARENT):
                    pending += gc.get_referents(part)
                else:
                    instances.append(part)
            else:
                self._mentioned += instances
                self._scanned[id(value)] = True
        return self._scanned.setdefault(id(value), False)

    def _write_seeds(self) -> tuple[Any, ...]:
        """One round of seeds, which may create blanks that need another. Then the states."""
        steps = []
        if not self._seeds:
            # Mentioned but never met: the pickler was already inside these when the plan began.
            mentioned, self._mentioned = self._mentioned, []
            for obj in mentioned:
                kind = type(obj)
                is_default = not customizes(kind, "__getstate__", "__reduce_ex__")
                if id(obj) not in self._seeded and is_default:
                    steps.append(Call(rebuild.set_fields, obj, self._seed(obj, obj.__getstate__())))
        seeds, self._seeds = self._seeds, []
        steps += (Call(rebuild.set_fields, obj, fields) for obj, fields in seeds)
        self.is_seeding = bool(steps)
        if steps:
            return rebuild.first, (*steps, Later(self._write_seeds))
        postponed, self._postponed = self._postponed, []
        return rebuild.first, (None, *postponed)
