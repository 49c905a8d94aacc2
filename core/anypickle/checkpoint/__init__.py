"""Files that survive crashes and damage."""

from ._atomic import atomic_write
from ._jsonable import jsonable
from ._lenient import try_load
from ._load import load, read_metadata
from ._save import save
from ._series import Checkpoints
from ._tree import remove_tree

__all__ = [
    "Checkpoints",
    "atomic_write",
    "jsonable",
    "load",
    "read_metadata",
    "remove_tree",
    "save",
    "try_load",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
