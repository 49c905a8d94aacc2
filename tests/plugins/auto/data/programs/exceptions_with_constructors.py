import dataclasses


class Prefixed(Exception):
    def __init__(self, text):
        super().__init__(f"failed: {text}")


class Keywords(KeyError):
    __slots__ = ("key",)

    def __init__(self, *, key):
        self.key = key


class Missing(FileNotFoundError):
    def __init__(self, path):
        super().__init__(2, "gone", path)


class Stop(ValueError, StopIteration):
    def __init__(self):
        StopIteration.__init__(self, 5)


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    code: int


class Restores(Exception):
    def __init__(self, a, b):
        self.total = a + b

    def __setstate__(self, state):
        self.total = -state["total"]


x = Prefixed("a"), Keywords(key=1), Missing("f"), Stop(), Frozen(code=3), Restores(1, 2)
