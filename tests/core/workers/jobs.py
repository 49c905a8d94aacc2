"""What the workers of these tests run."""

import os
import signal
import threading
import time

import anypickle
from tests.samples import Ordinary


def echo(value):
    return value


def in_force():
    return repr(anypickle.current_backend())


def wait_for(path):
    deadline = time.monotonic() + 60
    while not os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.01)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Witness:
    """Collects the name of the backend in force each time that it is serialized."""

    def __init__(self, *seen):
        self.seen = seen

    def __reduce__(self):
        return Witness, (*self.seen, anypickle.current_backend().name)

    def __call__(self, other=None):
        return [self, other]


class Counted:
    dumps = 0

    def __reduce__(self):
        Counted.dumps += 1
        return Counted, ()

    def __call__(self, number):
        return -number


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)

    def __call__(self): ...


class Picky(Exception):
    def __init__(self, code, *, detail):
        super().__init__(f"failed with {code}")
        self.code, self.detail = code, detail


def raise_picky(detail="why"):
    raise Picky(7, detail=detail) from KeyError("the cause")


def raise_with(make):
    raise ValueError("the original", make())


def unwritable():
    return Ordinary(rows=(n for n in [1]))


def locked():
    return {"guard": threading.Lock()}


def annotated(rows: list, key: "Picky") -> list:
    return rows


def is_writable(array):
    return array.flags.writeable


def call(function):
    return function()
