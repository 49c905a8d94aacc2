"""What a serialized pipe refers to by name.

Stored pipes need these for ever: this module's path, its public names, their arguments and the
stages' public attributes never change.
"""

from .._base.paths import publish as _publish
from ._engine.graph import Graph
from ._engine.records import pipe, placed
from ._pipe import Managed
from ._stages.branching import Branch, Demux, Fork
from ._stages.combining import Concat, Mux, Zip
from ._stages.lines import Lines
from ._stages.sources import Source
from ._stages.transforms import Batch, Filter, FlatMap, GroupBy, Map, Shard, Shuffle, Unbatch

_publish(__name__, [Batch, Branch, Concat, Demux, Filter, FlatMap, Fork, GroupBy, Lines, Map, Mux])
_publish(__name__, [Shard, Shuffle, Source, Unbatch, Zip, Graph, Managed, pipe, placed])
