import datetime
import enum


class Color(enum.Enum):
    RED = 1
    CRIMSON = 1
    LISTED = [2]
    name = "shadows"

    @classmethod
    def _missing_(cls, value):
        return cls.RED

    def is_red(self):
        return self is Color.RED


class Planet(enum.Enum):
    EARTH = 6, 2

    def __init__(self, mass, radius):
        self.density = mass / radius


class Code(int, enum.Enum):
    def __new__(cls, number, text):
        member = int.__new__(cls, number)
        member._value_, member.text = text.lower(), text
        return member

    OK = 200, "Fine"


class Day(datetime.date, enum.Enum):
    FIRST = 2020, 1, 2


Word = enum.StrEnum("Word", "one two")
x = {Color.RED: 1}, Planet.EARTH, Code.OK, Word.two, Day.FIRST
