"""Classes by value: a library's hooks at the receiver, later payloads, threads and forks."""

import pytest

from tests.support import needs, program


def test_a_hook_does_not_change_the_class_a_second_time(sends):
    sends(
        "import library\nclass x(library.Table): columns, field = ['a'], library.Field()",
        """
        import library
        assert (x.columns, x.field.name) == (["id", "a"], "x.") and not hasattr(x, "first")
        assert library.schemas == {"x": ("id", "a")}
        """,
        library="""
        schemas = {}
        class Field: name = ""
        class Table:
            def __init_subclass__(cls):
                cls.columns.insert(0, "id")
                cls.field.name += cls.__name__ + "."
                schemas[cls.__name__] = tuple(cls.columns)
        """,
    )


@pytest.mark.parametrize("base", ["Hooked", "Built", "Strict"])
def test_a_librarys_registries_get_the_senders_entries(sends, base):
    sends(
        f"""
        import library
        class Csv(library.{base}, suffix="csv"): pass
        class Hidden(library.{base}, suffix=None): pass
        x = Csv, Hidden
        """,
        """
        import library
        anypickle.loads(payload)
        assert library.by_suffix == {"txt": library.Text, "csv": x[0]}
        assert library.in_order == [library.Text, x[0]] and library.app.groups["c"] == [x[0]]
        assert library.app.groups["t"] == [library.Text] and library.records["csv"].cls is x[0]
        """,
        library=program("library_with_keywords"),
    )


def test_an_unchanged_class_keeps_what_the_receiver_stored(sends):
    sends(
        """
        import dataclasses, functools
        @dataclasses.dataclass
        class Scorer:
            size: int = 1
            model, seen = None, []
            def patched(self): return 1
            @functools.cache
            def cached(n): return [n]
        x = Scorer()
        later.append(anypickle.dumps(Scorer()))
        """,
        """
        cls = type(x)
        cls.model, cls.patched, cls.extra, cached = "loaded", lambda self: 2, 3, cls.cached(1)
        cls.seen.append(1)
        assert type(anypickle.loads(later[0])) is cls and cls.cached(1) is cached
        assert (cls.model, cls().patched(), cls.extra, cls.seen) == ("loaded", 2, 3, [1])
        """,
    )


def test_a_changed_class_is_updated_in_what_has_changed(sends):
    sends(
        """
        class x:
            model, rate, table, old = None, -1, {}, 1
            def run(self): return -1
        later.append(anypickle.dumps(x))
        x.rate, x.table["k"], x.new, x.run = -2, 1, 2, lambda self: -2
        del x.old
        """,
        """
        x.model = "loaded"
        assert anypickle.loads(later[0]) is x and not hasattr(x, "new")
        assert (x.model, x.rate, x.table, x.old, x().run()) == ("loaded", -1, {}, 1, -1)
        anypickle.loads(payload)
        assert (x.model, x.rate, x.table, x().run()) == ("loaded", -2, {"k": 1}, -2)
        assert not hasattr(x, "old")
        """,
    )


def test_a_later_payload_still_shares_with_its_class(sends):
    sends(
        """
        log, rate = [], 1
        class Level:
            def note(self): log.append(rate)
        Level.low, Level.table = Level(), {}
        x = Level.low, Level.table, lambda: log
        later.append(anypickle.dumps(x))
        rate = 2
        """,
        """
        low, table, read = anypickle.loads(later[0])
        low.note()
        assert low is low.low and table is low.table and read() == [1]
        """,
    )


def test_a_registration_with_an_importable_abstract_class(sends):
    cell = "import collections.abc, numbers\nclass x: pass\nnumbers.Real.register(x)"
    sends(cell, "import numbers; assert issubclass(x, numbers.Number)")


def test_threads_that_load_a_class_together_see_all_of_it(sends):
    cell = """
        import enum
        def make():
            members = {f"m{n}": n for n in range(200)}
            return type("Wide", (), members)(), enum.Enum("Color", "RED BLUE").RED
        x, later = None, [anypickle.dumps(make()) for _ in range(100)]
    """
    sends(cell, program("load_in_threads"))


@needs("cloudpickle")
@pytest.mark.parametrize("backend", ["auto", "cloudpickle"])
def test_a_child_forked_while_another_thread_dumps(site, backend):
    site.run(program("fork_while_dumping"), env={"ANYPICKLE_BACKEND": backend})


@needs("cloudpickle")
def test_register_pickle_by_value_is_honoured(site):
    site.write("library.py", "def score(n): return 'sent'\nclass Model: pass")
    site.run("""
        import concurrent.futures as cf, multiprocessing, os
        import anypickle.workers, cloudpickle, library
        cloudpickle.register_pickle_by_value(library)
        os.remove("library.py")
        pool = cf.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with anypickle.workers.wrap_executor(pool) as pool:
            assert pool.submit(library.score, 1).result(60) == "sent"
            assert pool.submit(lambda: library.score(library.Model())).result(60) == "sent"
        cloudpickle.unregister_pickle_by_value(library)
        assert not anypickle.describe(anypickle.dumps(library.score)).has_bytecode
    """)


def test_registries_that_a_hook_reaches_through_a_class_or_fills_with_names(sends):
    sends(
        "import library\nclass x(library.Base, name='mine'): pass\ndel x.__call__",
        """
        from library import Builtin, Plugins, names
        assert Plugins.known == {"default": Builtin, "mine": x} and not callable(x())
        assert names == {"default": "Builtin", "mine": "x"}
        """,
        library="""
        names = {}
        class Plugins: known = {}
        class Base:
            def __init_subclass__(cls, name="default"):
                Plugins.known[name], names[name], cls.__call__ = cls, cls.__name__, print
        class Builtin(Base): pass
        """,
    )


def test_a_method_starts_from_the_senders_globals_in_each_payload(sends):
    sends(
        """
        MODEL = None
        class x:
            def read(self): return MODEL
            def load(self):
                global MODEL
                MODEL = "loaded"
        """,
        "x().load(); assert anypickle.loads(payload)().read() is None",
    )
