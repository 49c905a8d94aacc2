class Meta(type):
    made = []

    def __new__(mcs, name, bases, body, *, unit, **rest):
        mcs.made.append(name)
        return super().__new__(mcs, name, bases, {**body, "unit": unit}, **rest)

    def __init__(cls, *args, **kwargs):
        pass

    def __setattr__(cls, name, value):
        raise AttributeError("frozen")

    def __len__(cls):
        return 0


class Base(metaclass=Meta, unit="m"):
    children = []

    def __init_subclass__(cls, *, scale):
        cls.children.append((cls, scale))


class Child(Base, unit="km", scale=1000):
    pass


x = Child()
