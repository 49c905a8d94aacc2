"""The modules that were passed to `cloudpickle.register_pickle_by_value`."""

import sys
from collections.abc import Collection


def registered_modules() -> Collection[str]:
    """There are none until cloudpickle is imported, so this does not import it."""
    listing = getattr(sys.modules.get("cloudpickle"), "list_registry_pickle_by_value", tuple)
    return listing()
