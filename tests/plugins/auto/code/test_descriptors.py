from tests.support import program


def test_caches(travels):
    travels(
        """
        import functools
        @functools.lru_cache(maxsize=8, typed=True)
        def fib(n: int): return n if n < 2 else fib(n - 1) + fib(n - 2)
        class Shape:
            @functools.cache
            def area(self): return 6
            @functools.cached_property
            def sides(self): return [4]
        fib(5)
        fib.tag, shape = "t", Shape()
        x = fib, shape, shape.area, functools.cache(len)
        """,
        """
        fib, shape, area, length = x
        assert fib(20) == 6765 and fib.cache_info().hits == 18 and fib.tag == "t"
        assert fib.cache_parameters() == {"maxsize": 8, "typed": True} and fib.__name__ == "fib"
        assert (shape.area(), area(), length("ab")) == (6, 6, 2) and shape.sides is shape.sides
        """,
    )


def test_dispatchers(travels):
    travels(
        program("dispatchers"),
        """
        show, printer, register = x
        register(int, lambda value: "int")
        assert show((1, None)) == ["int", "other"] and show.__doc__ == "Text."
        assert (printer.show(1), printer.show("")) == ("int", "other") and int in show.registry
        """,
    )


def test_partials_and_orderings(travels):
    travels(
        """
        import functools
        @functools.total_ordering
        class Rank:
            def __init__(self, n): self.n = n
            def __lt__(self, other): return self.n < other.n
            def plus(self, n): return self.n + n
            next = functools.partialmethod(plus, 1)
        key = functools.cmp_to_key(lambda a, b: b - a)
        x = Rank, functools.partial(lambda a, b: a - b, b=1), key, key(3)
        """,
        """
        Rank, decrement, key, three = x
        assert Rank(2) >= Rank(1) and Rank(1).next() == 2 and decrement(3) == 2
        assert sorted([1, 2], key=key) == [2, 1] and three < key(1)
        """,
    )


def test_properties_and_their_subclasses(travels):
    travels(
        program("properties"),
        """
        box = x[0].make()
        box.value = 2
        assert (box.value, box.field, box.size, x[0].size.label) == (4, ["field"], 1, "cm")
        assert box.static() == "s" and vars(x[0])["static"].marked
        assert x[1:] == (int.real, vars(dict)["fromkeys"], type(lambda: 0))
        """,
    )
