"""What code needs though no instruction names it, and a notebook's source lines."""

import sys

import pytest

from tests.support import needs


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason=f"needs Python {version}")


def test_annotations_written_as_text(sends):
    sends(
        """
        from __future__ import annotations
        import dataclasses, fractions, typing
        class Recipe: pass
        Menu = typing.List["Recipe"]
        @dataclasses.dataclass
        class Order:
            menu: Menu
            next: Order | None = None
        class Row(typing.TypedDict): recipe: Recipe
        def portion(recipe: "Recipe", share: fractions.Fraction) -> int: ...
        x = portion, Order, Row, Recipe
        """,
        """
        import fractions, typing
        portion, Order, Row, Recipe = x
        hints = typing.get_type_hints
        assert hints(portion) == {"recipe": Recipe, "share": fractions.Fraction, "return": int}
        assert hints(Order) == {"menu": typing.List[Recipe], "next": Order | None}
        assert hints(Row) == {"recipe": Recipe} and not hasattr(sys.modules["__main__"], "Menu")
        """,
    )


@needs("pydantic")
def test_a_models_forward_references(sends):
    sends(
        """
        import pydantic
        class x(pydantic.BaseModel): items: list["Item"]
        class Item(pydantic.BaseModel): tag: "Tag"
        class Tag(pydantic.BaseModel): price: int
        """,
        "assert x(items=[{'tag': {'price': '3'}}]).items[0].tag.price == 3",
    )


@needs("pandas")
def test_names_in_a_query_also_in_a_pool(sends):
    sends(
        """
        import multiprocessing, pandas, anypickle.workers
        LOW, HIGH, a, UPPER = 1, 4, "a column's name", "a < @HIGH"
        def x(rows): return pandas.DataFrame({"a": rows}).query("a > @LOW").query(UPPER).a.tolist()
        with anypickle.workers.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            for LOW in 2, 1:
                assert pool.submit(x, range(6)).result(60) == list(range(LOW + 1, 4))
        """,
        """assert x(range(6)) == [2, 3] and b"a column's" not in payload""",
    )


def test_names_that_are_evaluated(sends):
    cell = "RATE, STEP = 2, 3\ndef x(n): return eval(f'RATE * {n}') + globals()['STEP']"
    sends(cell, "assert x(5) == 13")


def test_a_guess_sends_nothing_unrelated_and_makes_nothing_fail(sends):
    sends(
        """
        import library, os, threading, typing
        guard, rows, mode, data = threading.Lock(), ["secret"], "secret", "secret"
        class Busy: lock = threading.Lock()
        def x(a: "guard", b: "rows", c: "Busy", d: "library.Gone", e: typing.Literal["mode"]):
            "Ask me@data about data."
            return a.eval() or "data is loaded"
        os.remove("library.py")
        """,
        "assert b'secret' not in payload and x.__annotations__['c'] == 'Busy'",
        library="class Gone: pass",
    )


@pytest.mark.parametrize(
    "function",
    [
        "lambda name: operator.attrgetter(f'sax.{name}')(xml)",
        "lambda name: getattr(xml.sax, name)",
        "lambda name, package=xml: package.sax.__dict__[name]",
    ],
)
def test_a_submodule_that_is_reached_by_a_computed_name(sends, function):
    sends(f"import operator, xml.sax.saxutils\nx = {function}", "assert x('saxutils').escape")


def test_builtins_of_its_own_and_added_ones(sends):
    sends(
        """
        import builtins, threading
        scope = {"__builtins__": {"round": lambda n: "own", "unused": threading.Lock()}}
        exec("def fee(n): return round(n) if n else len(n)", scope)
        builtins.ADDED = 4
        x = scope["fee"], lambda: ADDED
        """,
        """
        assert (x[0](2.5), x[1](), x[1].__closure__) == ("own", 4, None)
        with raises(NameError): x[0]("")
        """,
    )


@since(3, 12)
def test_values_that_are_evaluated_on_demand(sends):
    sends(
        """
        type Amount = int | Missing
        type Nested[T: int] = list[Nested[T]] | T
        class Builder[T: Query, U: (int, Missing)]:
            type Inner = list[Missing]
        class Query(Builder["Query", int]): pass
        x = Amount, Nested, Query
        """,
        """
        Amount, Nested, Query = x
        (T,), (own, other) = Nested.__type_params__, Query.__base__.__type_params__
        assert Nested.__value__ == list[Nested[T]] | T and T.__bound__ is int
        assert own.__bound__ is Query
        for obj, name in (Amount, "value"), (other, "constraints"), (Query.Inner, "value"):
            with raises(NameError, "Missing"): getattr(obj, f"__{name}__")
        """,
    )


CELL = """
    password = "secret"
    def fail(n):
        # It is a secret too.
        return 1 / n
    class Model:
        @staticmethod
        def run(): return fail(0)
    x = Model
"""


def test_tracebacks_and_getsource_show_a_notebooks_lines(sends):
    sends(
        CELL,
        """
        import inspect, traceback
        assert inspect.getsource(x.run) == "    @staticmethod\\n    def run(): return fail(0)\\n"
        fail = inspect.getsource(x.run.__globals__["fail"])
        assert "#" not in fail and fail.endswith("return 1 / n\\n")
        with raises(ZeroDivisionError) as caught: x.run()
        assert "return 1 / n" in "".join(traceback.format_exception(caught.error))
        assert b"secret" not in payload
        """,
    )


def test_the_receivers_own_cell_of_that_name_stays(sends):
    sends(
        "x, later = None, [anypickle.dumps(lambda: 1)]",
        """
        import inspect, linecache
        linecache.cache["<cell-1>"] = 4, None, ["own\\n"], "<cell-1>"
        assert "lambda: 1" in inspect.getsource(anypickle.loads(later[0]))
        assert linecache.getline("<cell-1>", 1) == "own\\n"
        """,
    )


def test_the_option_that_keeps_the_lines_at_home(sends):
    option = "    anypickle.set_default_backend(anypickle.get_backend('auto', source_lines=False))"
    sends(CELL + option, "assert b'return 1 / n' not in payload and x.run")


def test_a_notebook_whose_main_has_a_file(site):
    pytest.importorskip("cloudpickle")
    site.run_script("""
        import anypickle, sys, types
        kernel = sys.modules["__main__"] = types.ModuleType("__main__")
        kernel.__file__ = __file__
        exec("def double(n): return 2 * n", vars(kernel))
        open("data", "wb").write(anypickle.dumps(kernel.double))
    """)
    site.run("import anypickle; assert anypickle.load(open('data', 'rb'))(2) == 4")


@needs("pandas")
def test_a_query_that_is_handed_on_or_kept_in_a_class(sends):
    sends(
        """
        import pandas
        LOW, HIGH = 1, 4
        def select(frame, text): return frame.query(text)
        class x:
            BELOW = "a < @HIGH"
            def run(self, frame): return select(frame, "a > @LOW").query(self.BELOW).a.tolist()
        """,
        "import pandas; assert x().run(pandas.DataFrame({'a': range(6)})) == [2, 3]",
    )


def test_other_strings_on_a_lambdas_line_stay_at_home(sends):
    sends(
        """x = dict(password="sécret", key=lambda row: row["own"], token='secret')["key"]""",
        """
        import inspect
        assert b"cret" not in payload and 'lambda row: row["own"]' in inspect.getsource(x)
        """,
    )


def test_the_annotations_of_a_cached_function(sends):
    cell = "import functools\n@functools.cache\ndef x(n: int) -> str: ..."
    sends(cell, "import typing; assert typing.get_type_hints(x) == {'n': int, 'return': str}")
