"""Backends that each break one promise, for showing that the contract notices."""

import copyreg
import io
import pickle
import time
import types

import anypickle
from tests.samples import Ordinary

EVERYTHING = {"objects", "functions", "classes", "buffers"}


class Wrapper(anypickle.Backend):
    name = "broken"
    capabilities = EVERYTHING

    def dumps(self, obj):
        return pickle.dumps(obj)

    def loads(self, data):
        return pickle.loads(data)


class KeepsObjectsInMemory(Wrapper):
    kept = []

    def dumps(self, obj):
        self.kept.append(obj)
        return str(len(self.kept) - 1).encode()

    def loads(self, data):
        return self.kept[int(data)]


class EmptiesItsArgument(Wrapper):
    def dumps(self, obj):
        data = super().dumps(obj)
        obj.clear()
        return data


class SharesABuffer(Wrapper):
    def dumps(self, obj):
        SharesABuffer.buffer = super().dumps(obj)
        time.sleep(0.02)  # for another thread to overwrite it
        return SharesABuffer.buffer


class WritesNoneInstead(Wrapper):
    def dumps(self, obj):
        return super().dumps([None])


class TurnsTuplesIntoLists(Wrapper):
    def dumps(self, obj):
        return super().dumps([list(item) if type(item) is tuple else item for item in obj])


class HasNoMemo(Wrapper):
    def dumps(self, obj):
        file = io.BytesIO()
        pickler = pickle.Pickler(file)
        pickler.fast = True
        pickler.dump(obj)
        return file.getvalue()


class _OnlyDicts(pickle.Pickler):
    def reducer_override(self, obj):
        if isinstance(obj, type) or callable(obj):
            return NotImplemented
        return copyreg.__newobj__, (type(obj),), getattr(obj, "__dict__", None)


class IgnoresTheProtocol(Wrapper):
    def dumps(self, obj):
        file = io.BytesIO()
        _OnlyDicts(file).dump(obj)
        return file.getvalue()


class HidesBytecode(Wrapper):
    def encode(self, obj, protocol, buffer_callback):
        return [b""], False


class ReducesFirst(anypickle.PicklerBackend):
    name = "broken"

    def encode(self, obj, protocol, buffer_callback):
        if type(obj).__module__.startswith("anypickle"):
            obj = types.SimpleNamespace(state=object.__getstate__(obj))
        return super().encode(obj, protocol, buffer_callback)


class _Forgetful(pickle.Pickler):
    def dump(self, obj):
        self.clear_memo()
        super().dump(obj)


class ForgetsItsMemo(anypickle.PicklerBackend):
    name = "broken"
    pickler_class = _Forgetful


@anypickle.hookimpl
def anypickle_reducers():
    return {"lossy": {Ordinary: lambda obj: (Ordinary, ())}}
