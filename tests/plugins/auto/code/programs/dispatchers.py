import collections.abc
import functools


class Seen:
    pass


@functools.singledispatch
def show(value):
    "Text."
    return "other"


@show.register(collections.abc.Sequence)
def _(value):
    return [show(item) for item in value]


class Printer:
    @functools.singledispatchmethod
    def show(self, value):
        return "other"

    @show.register
    def _(self, value: int):
        return "int"


printer = Printer()
show(Seen()), printer.show(1)
x = show, printer, show.register
