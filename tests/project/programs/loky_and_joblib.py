import functools

import joblib
import loky
import numpy


class QuotaError(Exception):
    def __init__(self, used, limit):
        super().__init__(f"{used}/{limit}")


class Counter:
    def __hidden(self):
        return "hidden"

    def method(self):
        return self.__hidden


def echo(error, call, method, array):
    assert isinstance(error, QuotaError)
    return error, call.label, method(), type(array).__name__


call = functools.partial(print)
call.label = "kept"
arguments = QuotaError(1, 2), call, Counter().method(), numpy.zeros(500_000)
loky.set_loky_pickler("anypickle")
direct = loky.get_reusable_executor(1).submit(echo, *arguments).result(120)
(through_joblib,) = joblib.Parallel(2)([joblib.delayed(echo)(*arguments)])
for error, *rest in direct, through_joblib:
    assert (type(error), str(error), rest[:2]) == (QuotaError, "1/2", ["kept", "hidden"])
assert through_joblib[3] == "memmap"  # joblib's own reducers still apply
