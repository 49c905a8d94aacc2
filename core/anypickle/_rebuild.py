"""The kernel's permanent names: what pickles may refer to that is not public.

Stored pickles use these for ever: this module's path, its names and their arguments never change.
"""

from typing import Any

from ._backends.in_force import BackendScope
from ._backends.payload import check_python
from ._base.paths import publish
from ._base.reducers import ReducersScope
from ._base.stand_ins import first, last
from ._base.state import HookScope, set_state
from ._carrying.channel import Channel, receive
from ._carrying.serializable import router
from ._switch.selection import Chain

publish(__name__, [BackendScope, Chain, Channel, HookScope, ReducersScope])
publish(__name__, [check_python, first, last, receive, router, set_state])


def __getattr__(name: str) -> Any:
    # Few programs need these.
    if name in ("Part", "Problem", "Report"):
        from ._diagnosis import report

        return getattr(report, name)
    if name == "dataclass_with":
        from ._base.fields import dataclass_with

        return dataclass_with
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
