import http.cookies
import types


class _Base:
    def __secret(self):
        return self.n

    @classmethod
    def __make(cls):
        return cls

    def old(self):
        return "base"

    def callbacks(self):
        return self.__secret, self.__make, super(Child, self).old


class Child(_Base):
    n = 3
    alias = lambda self: "alias"

    def old(self):
        return "child"


obj, jar = Child(), http.cookies.SimpleCookie()
x = *obj.callbacks(), obj.alias, types.MethodType(lambda s: s, obj), jar._BaseCookie__set
