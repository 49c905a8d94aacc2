import struct

from anypickle.testing import BackendContract


class TestJsonpickle(BackendContract):
    backend = "jsonpickle"
    reducer_samples = preset_samples = {"structs": [struct.Struct("<2i")]}
