"""`reducers`, which teaches every pickler backend about types that the caller does not own."""

from .._backends.offer_kinds import REDUCER_SETS
from .._backends.offers import offered
from .._hooks.locks import LOCKS
from .._hooks.reducers import Reducer, Reducers, ReducersScope, checked_reducers


def reducers(*sets: Reducers | str) -> ReducersScope:
    """Say how some types are written, for a `with` block or a decorated function.

    A set is `{type: fn}`, with `fn` as in `copyreg`, or the name of one that a plugin offers.
    Under the built-in set "locks", an unused lock, condition or event arrives as a new one.
    For one type, the innermost block wins, and within a block the last set.
    """
    merged: dict[type, Reducer] = {}
    for each in sets:
        if isinstance(each, str):
            each = LOCKS if each == "locks" else offered(REDUCER_SETS, each)
        merged |= checked_reducers(each)
    return ReducersScope(merged)
