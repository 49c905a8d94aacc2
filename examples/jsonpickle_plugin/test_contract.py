from anypickle.testing import BackendContract


class TestJsonpickle(BackendContract):
    backend = "jsonpickle"
