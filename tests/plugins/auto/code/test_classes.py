import pytest

import anypickle
from tests.support import check_loaded, check_roundtrip, needs, program


@pytest.mark.parametrize(
    ("slots", "name"),
    [
        ("'a'", "a"),
        ("['a', 'unset']", "a"),
        ("{'a': 'Text.'}", "a"),
        ("'__a'", "_Slotted__a"),
        ("('__a', '__weakref__')", "_Slotted__a"),
        ("iter(['a'])", "a"),
        ("(name for name in ['a'])", "a"),
        ("('a', '__dict__')", "a"),
    ],
)
def test_slots_in_every_form(travels, slots, name):
    travels(
        f"""
        class Slotted:
            __slots__ = {slots}
        class Child(Slotted):
            __slots__ = ("b",)
        x = Child()
        x.{name}, x.b = 1, x
        """,
        f"""
        assert (x.{name}, x.b) == (1, x) and not hasattr(x, "unset")
        assert hasattr(x, "__dict__") == {"__dict__" in slots}
        assert hasattr(x, "__weakref__") == {"__weakref__" in slots}
        """,
    )


def test_slots_behind_a_setattr_that_refuses(travels):
    travels(
        """
        class Frozen:
            __slots__ = ("a",)
            def __init__(self): object.__setattr__(self, "a", 1)
            def __setattr__(self, name, value): raise AttributeError(name)
        x = Frozen()
        """,
        "assert x.a == 1",
    )


def test_class_keywords_and_metaclasses_do_not_run_again(travels):
    travels(
        program("class_keywords"),
        """
        Child = type(x)
        assert x.unit == "km" and x.children == [(Child, 1000)] and len(Child) == 0
        assert type(Child).made == ["Base", "Child"]
        """,
    )


LIBRARY = program("library_registries")


@needs("cloudpickle")
def test_a_librarys_registries_learn_of_a_received_class(site):
    site.write("library.py", LIBRARY)
    site.run("""
        import anypickle, library
        class A(library.Plugin, level=3): name = "a"
        class B(library.Strict, level=3): pass
        class C(metaclass=library.Meta, level=3): pass
        class D(metaclass=library.StrictMeta, level=3): pass
        class E(library.Once): pass
        open("classes", "wb").write(anypickle.dumps([A, B, C, D, E]))
    """)
    site.run("""
        import warnings, anypickle, library
        with warnings.catch_warnings(record=True) as shown:
            classes = anypickle.load(open("classes", "rb"))
        assert [cls.level for cls in classes] == [3] * 5
        assert (library.hooked, library.built) == ({"a": classes[0]}, ["C"])
        assert ["Once.__init_subclass__" in str(warning.message) for warning in shown] == [True]
    """)


def test_overrides_equal_to_the_bases_value_and_the_order_of_attributes(travels):
    travels(
        """
        class Base:
            limit = None
            def run(self): return "base"
            def __hash__(self): return 1
        class Pinned(Base):
            "Text."
            z = []
            run = Base.run
            limit = None
            __hash__ = None
        x = Base, Pinned
        """,
        """
        Base, Pinned = x
        Base.limit, Base.run = 5, None
        assert (Pinned.limit, Pinned().run(), Pinned.__doc__) == (None, "base", "Text.")
        assert [name for name in vars(Pinned) if name[0] != "_"] == ["z", "run", "limit"]
        with raises(TypeError): hash(Pinned())
        """,
    )


def test_abstract_classes(travels):
    travels(
        """
        import abc, collections.abc
        class Source(abc.ABC):
            @property
            @abc.abstractmethod
            def size(self): ...
        class Table(Source, collections.abc.Mapping):
            size = 1
            def __getitem__(self, key): return {"k": 1}[key]
            def __iter__(self): yield "k"
            def __len__(self): return super().__len__ and 1
        Source.register(bytes)
        x = Source, Table()
        """,
        """
        with raises(TypeError, "abstract"): x[0]()
        assert isinstance(b"", x[0]) and not isinstance("", x[0]) and dict(x[1]) == {"k": 1}
        """,
    )


def test_a_class_whose_methods_and_attributes_lead_to_its_instances(travels):
    travels(
        """
        class App:
            def run(self): return app.ready, self.default.ready
            def __getstate__(self): return {"callback": self.run}
            def __setstate__(self, state): self.__dict__.update(state, ready=self.prepare())
            def prepare(self): return True
        app = x = App()
        App.default = App()
        """,
        "assert x.callback() == (True, True)",
    )


def test_subclasses_of_built_in_types(travels):
    travels(
        """
        class Name(str):
            def __new__(cls, text): return super().__new__(cls, text.upper())
        class Table(dict):
            __missing__ = lambda self, key: 0
            get_all = dict.values
        x = Name("a"), Table(k=1)
        """,
        "assert x[0] == type(x[0])('a') == 'A' and x[1]['no'] == 0 and list(x[1].get_all()) == [1]",
    )


@needs("cloudpickle")
def test_a_class_comes_home_as_itself_and_unchanged():
    class Counter:
        count, items = 1, []

        def method(self): ...

    method, items = Counter.method, Counter.items
    code = """
        type(x).count, type(x).extra, type(x).method = 9, 1, lambda self: 2
        assert x.count == 9
        print(anypickle.dumps([x, x.method]).hex())
    """
    returned = bytes.fromhex(check_roundtrip(Counter(), code))
    Counter.count = 2
    obj, bound = anypickle.loads(returned)
    assert (type(obj), bound) == (Counter, obj.method)
    assert (Counter.count, hasattr(Counter, "extra")) == (2, False)
    assert Counter.method is method
    assert Counter.items is items


@needs("cloudpickle")
def test_a_receiver_keeps_one_class_and_follows_its_changes():
    class Model:
        version = 1

    before = anypickle.dumps(Model())
    Model.version = 2
    code = "old, new = map(anypickle.loads, x); assert type(old) is type(new) and new.version == 2"
    check_loaded(anypickle.dumps([before, anypickle.dumps(Model())]), code)


@pytest.mark.parametrize("slots", ["pass", "__slots__ = 'target',"])
def test_a_wrapper_that_forwards_attributes(travels, slots):
    travels(
        f"""
        import argparse
        class Proxy:
            {slots}
            def __init__(self, target): object.__setattr__(self, "target", target)
            def __getattr__(self, name): return getattr(self.target, name)
            def __setattr__(self, name, value): setattr(self.target, name, value)
        x = [Proxy(argparse.Namespace(n=1))]
        """,
        "x[0].n += 1; assert vars(x[0].target) == {'n': 2}",
    )


def test_attributes_that_the_metaclass_has_too(travels):
    travels(
        """
        class Meta(type):
            label = property(lambda cls: "the class's")
        class Named(metaclass=Meta):
            label = "an instance's"
            __name__ = property(lambda self: Named.label)
        x = Named()
        """,
        """assert (x.label, x.__name__) == ("an instance's", "the class's")""",
    )
