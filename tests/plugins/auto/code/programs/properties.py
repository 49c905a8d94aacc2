import types


class labelled(property):
    def __init__(self, getter, label):
        super().__init__(getter)
        self.label = label


class Field:
    def __set_name__(self, owner, name):
        self.names = [*getattr(self, "names", []), name]

    def __get__(self, obj, cls):
        return self.names


class Box:
    field, size = Field(), labelled(lambda self: 1, "cm")

    @property
    def value(self):
        return self._value

    @value.setter
    def value(self, value):
        self._value = 2 * value

    @staticmethod
    def static():
        return "s"

    static.marked = True

    @classmethod
    def make(cls):
        return cls()


x = Box, int.real, vars(dict)["fromkeys"], types.FunctionType
