import dataclasses
import marshal
import pickle

import anypickle
from anypickle import checkpoint


class Pickler(pickle.Pickler):
    pass


@anypickle.register
@dataclasses.dataclass(frozen=True, slots=True)
class Marshal(anypickle.Backend):
    version: int = 4
    name = "marshal"

    def dumps(self, obj):
        return marshal.dumps(obj, self.version)

    def loads(self, data):
        return marshal.loads(data)


@anypickle.register
@dataclasses.dataclass(frozen=True)
class Own(anypickle.PicklerBackend):
    version: int = 4
    name = "own"
    pickler_class = Pickler


for name in "marshal", "own":
    configured = pickle.loads(pickle.dumps(anypickle.get_backend(name, version=2)))
    assert configured.version == 2
    with anypickle.backend(configured):
        assert anypickle.loads(anypickle.dumps([1])) == [1]
        checkpoint.save([2], "state")
    assert checkpoint.load("state") == [2]
