hooked, built = {}, []


class Plugin:
    def __init_subclass__(cls, level=0):
        hooked[cls.name], cls.level = cls, level


class Strict:
    def __init_subclass__(cls, *, level):
        cls.level = level


class Meta(type):
    def __new__(mcs, name, bases, body, level=0):
        built.append(name)
        return super().__new__(mcs, name, bases, {**body, "level": level})


class StrictMeta(type):
    def __new__(mcs, name, bases, body, *, level):
        return super().__new__(mcs, name, bases, {**body, "level": level})


class Once:
    def __init_subclass__(cls):
        assert "level" not in vars(cls), "twice"
        cls.level = 3
