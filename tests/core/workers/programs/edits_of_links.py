"""Edits that change which globals are one object, or that reach a task by an indirect way."""

import types
import weakref

from tests.core.workers.pools import new_pool


class Mode:
    pass


fast, slow, held = Mode(), Mode(), Mode()
settings, current, first, doomed, limit, text = {"mode": fast}, fast, [1], 1, 1, "limit + 1"
second, weak, made = first, weakref.WeakSet([held]), types.ModuleType("made")
made.value = held.value = 1


def is_there():
    try:
        return doomed
    except NameError:
        return None


TASKS = [
    lambda: settings["mode"] is fast,
    lambda: (current is fast, current is slow),
    lambda: (first is second, list(second)),
    lambda: (held.value, [each.value for each in weak]),
    lambda: (eval(text), made.value),
    is_there,
]
EDITS = [
    "settings['other'] = 1; current = slow; first.append(2); held.value = 2; limit = 2; del doomed",
    "current = fast; second = list(first); made.value = 2; doomed = 3",
    "current = slow; del doomed",
]

with new_pool() as pool:
    for edit in "", *EDITS:
        exec(edit)
        for number, task in enumerate(TASKS):
            assert pool.submit(task).result(60) == task(), (edit, number)
