import types

by_suffix, in_order, records = {}, [], {}


class App:
    def __init__(self):
        self.groups = {}


app = App()


def register(cls, suffix):
    if suffix is not None and cls.__name__ != "Built":
        by_suffix[suffix], records[suffix] = cls, types.SimpleNamespace(cls=cls)
        in_order.append(cls)
        app.groups.setdefault(suffix[0], []).append(cls)


class Hooked:
    def __init_subclass__(cls, suffix="txt"):
        register(cls, suffix)


class Strict:
    def __init_subclass__(cls, *, suffix):
        register(cls, suffix)


class Meta(type):
    def __new__(mcs, name, bases, body, **options):
        cls = super().__new__(mcs, name, bases, body)
        register(cls, options.get("suffix", "txt"))
        return cls


class Built(metaclass=Meta):
    pass


class Text(Hooked):
    pass
