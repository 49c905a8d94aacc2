"""The iterator that a pipe hands out. It counts, and stands between the caller and the stage."""

import contextlib
import copy
import itertools
import weakref
from collections.abc import Generator, Iterator
from contextvars import ContextVar
from types import GeneratorType
from typing import Any

from ..._scope import call_with
from .._errors import StateError, stale
from .graph import inputs_of
from .iterators import made_by_iteration
from .node import is_replayed, own_method

_NOTE = "Raised in the pipe stage "

#: The stage whose code is running, where that may begin a pass over one of its inputs.
reader: ContextVar[Any] = ContextVar("anypickle.reader", default=None)


def start(node: Any, skip: int = 0) -> Iterator[Any]:
    """The stage's own iterator, past its first `skip` items."""
    return call_with(reader, node, _start, node, skip)


def _start(node: Any, skip: int) -> Iterator[Any]:
    own = own_method(node, "__iter__")
    if own is None:
        raise TypeError(f"{type(node).__name__} must define __iter__")
    items: Any = own()
    if items is node and (step := own_method(node, "__next__")):
        items = _calls_of(step)
    elif not isinstance(items, Iterator):
        raise TypeError(f"{type(node).__name__}.__iter__ returned no iterator, but {type(items)}")
    elif type(items) is not GeneratorType and not hasattr(items, "send"):
        items = _ending_with_close(items)
    skip_items(node, items, skip)
    iterator: Iterator[Any] = items
    return iterator


def skip_items(node: Any, items: Iterator[Any], count: int) -> None:
    found = sum(1 for _ in itertools.islice(items, count))
    if found < count:
        raise StateError(f"cannot go to item {count:,} of {node!r}: it ends after {found:,}")


def close(items: Any) -> None:
    """Not every iterator can be closed."""
    if hasattr(items, "close"):
        items.close()


def _calls_of(step: Any) -> Iterator[Any]:
    while True:
        try:
            item = step()
        except StopIteration:
            return
        yield item


def _ending_with_close(items: Iterator[Any]) -> Iterator[Any]:
    yield from items  # which closes a file that the stage returned, if the loop is left early
    close(items)


def drive(node: Any, items: Any) -> Iterator[Any]:
    cursor = node._cursor
    cursor.token = token = object()
    cursor.generator = weakref.ref(items) if type(items) is GeneratorType else None
    return _steps(node, items if cursor.meter is None else cursor.meter.around(items), token)


def _steps(node: Any, items: Any, token: object) -> Generator[Any, Any, Any]:
    cursor = node._cursor
    thrown = sent = None
    is_built_in = node._is_built_in
    # A replay gives such a stage its items again. Any other user's stage may lose them.
    inputs = [] if is_built_in or is_replayed(node) else inputs_of(node)
    taken = _count_taken(inputs)
    try:
        while True:
            if cursor.token is not token:
                raise stale(node)
            cursor.has_begun = True
            if thrown is not None:
                item, thrown = items.throw(thrown), None
            elif sent is not None:
                item = call_with(reader, node, items.send, sent)
            elif not is_built_in:
                item = call_with(reader, node, next, items)
            else:
                for item in items:  # noqa: B007  (Ctrl-C could come after `next`, and lose it)
                    break
                else:
                    raise StopIteration
            cursor.pending = None
            cursor.yielded += 1
            try:
                sent = yield item
            except GeneratorExit:
                _keep_own_state(node, token)
                raise
            except BaseException as error:
                thrown = error
            if inputs:
                taken = _count_taken(inputs)
    except StopIteration as stop:
        cursor.is_finished, cursor.pending = True, None
        return stop.value
    except GeneratorExit:
        raise
    except BaseException as error:
        if cursor.token is token:
            cursor.has_lost_items = taken != _count_taken(inputs)
            if cursor.origin is not None:
                cursor.origin["has_failed"] = True
        if error is not thrown and isinstance(error, Exception):
            _note(error, node)
        raise
    finally:
        thrown = None
        close(items)
        if cursor.token is token and not node._is_built_in:
            # A stage that is its own iterator keeps those of its inputs, and its files, on itself.
            for iterator in itertools.chain(*made_by_iteration(node).values()):
                if not getattr(iterator, "gi_running", False):
                    close(iterator)


def _count_taken(inputs: list[Any]) -> int:
    return sum(each._cursor.yielded for each in inputs)


def _keep_own_state(node: Any, token: object) -> None:
    """Closing runs the stage's `finally`, and a save after the loop needs the state from before."""
    if node._cursor.token is token and not node._is_built_in and not is_replayed(node):
        node._cursor.pending = (copy.deepcopy(own_method(node, "state_dict")()),)


@contextlib.contextmanager
def noting(node: Any) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _note(error, node)
        raise


def _note(error: Exception, node: Any) -> None:
    with contextlib.suppress(Exception):  # a frozen exception takes no note
        if not any(str(note).startswith(_NOTE) for note in getattr(error, "__notes__", ())):
            error.add_note(f"{_NOTE}{node!r}")
