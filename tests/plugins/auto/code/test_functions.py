import pytest

from tests.support import check_loaded, needs, program


def test_closures_share_their_cell(travels):
    travels(
        """
        def account():
            balance = 1
            def add(n):
                nonlocal balance
                balance += n
            return add, lambda: balance, add.__closure__[0]
        x = account(), account()
        """,
        """
        (add, read, cell), other = x
        add(2)
        assert (read(), cell.cell_contents, other[1]()) == (3, 3, 1)
        """,
    )


def test_an_unbound_cell_stays_shared(travels):
    travels(
        """
        def make():
            late = None
            del late
            def bind():
                nonlocal late
                late = 5
            return bind, lambda: late
        x = make()
        """,
        """
        with raises(NameError): x[1]()
        x[0]()
        assert x[1]() == 5
        """,
    )


def test_functions_share_their_globals(travels):
    travels(
        """
        global total
        total = 0
        def add():
            global total
            total += 1
        class Reader:
            def read(self):
                class Nested:
                    seen = total
                return Nested.seen
        x = add, Reader()
        """,
        "x[0](); assert x[1].read() == 1",
    )


def test_mutual_recursion_and_every_attribute(travels):
    travels(
        """
        def even(n: int, /, zero=0, *, yes=True) -> bool:
            "Text."
            return yes if n == zero else odd(n - 1)
        def odd(n): return n != 0 and even(n - 1)
        async def later(): yield 1
        even.me, odd.__name__, odd.__module__ = even, "renamed", None
        x = even, odd, later
        """,
        """
        import inspect
        even, odd, later = x
        assert even(10) and odd(7) and even.me is even and even.__doc__ == "Text."
        assert str(inspect.signature(even)) == "(n: int, /, zero=0, *, yes=True) -> bool"
        assert (odd.__name__, odd.__module__) == ("renamed", None)
        assert even.__code__.co_filename == "<string>"
        assert inspect.isasyncgenfunction(later) and even.__qualname__.endswith("even")
        """,
    )


@pytest.mark.parametrize(
    "function",
    [
        "lambda: xml.dom.minidom.parseString('<a/>').firstChild.tagName",
        "lambda: [(lambda: xml.dom.minidom)().parseString('<a/>').firstChild.tagName][0]",
        "lambda package=xml: package.dom.minidom.parseString('<a/>').firstChild.tagName",
        "functools.partial(lambda p: p.dom.minidom.parseString('<a/>').firstChild.tagName, xml)",
        "[xml, (lambda p: p.dom.minidom.parseString('<a/>').firstChild.tagName).__get__(xml)][1]",
    ],
    ids=["direct", "nested", "default", "argument", "bound"],
)
def test_submodules_reached_through_their_parent(travels, function):
    travels(f"import functools, xml.dom.minidom\nx = {function}", "assert x() == 'a'")


def test_a_submodule_of_a_package_that_the_function_imports(travels):
    source = "import xml.dom.minidom\ndef x():\n    import xml\n    return xml.dom.minidom.Node"
    travels(source, "assert x().__name__ == 'Node'")


def test_a_wrapper_with_its_targets_name_goes_by_value(travels):
    travels(
        """
        import contextlib, functools, json
        @functools.wraps(json.dumps)
        def loud(obj): return json.dumps(obj).upper()
        @contextlib.contextmanager
        def managed(): yield 4
        x = loud, managed
        """,
        """
        with x[1]() as value:
            assert (x[0]("a"), x[0].__module__, value) == ('"A"', "json", 4)
        """,
    )


def test_a_module_made_at_run_time(travels):
    travels(
        """
        import types
        x = types.ModuleType("made")
        exec("rate = 2\\ndef scale(n): return rate * n", vars(x))
        """,
        "x.rate = 3; assert (x.__name__, x.scale(2)) == ('made', 6)",
    )


def test_private_and_aliased_methods(travels):
    travels(
        program("private_methods"),
        """
        secret, make, old, alias, patched, set_cookie = x
        assert (secret(), make(), old(), alias()) == (3, type(patched()), "base", "alias")
        import http.cookies
        assert set_cookie.__func__ is http.cookies.BaseCookie._BaseCookie__set
        """,
    )


def test_an_importable_private_function_goes_by_name():
    import http.cookies

    import anypickle

    data = anypickle.dumps(http.cookies.BaseCookie._BaseCookie__set)
    assert not anypickle.describe(data).has_bytecode
    check_loaded(data, "import http.cookies as c; assert x is c.BaseCookie._BaseCookie__set")


@needs("cloudpickle", "IPython")
def test_a_function_that_calls_open_in_a_real_ipython(site):
    site.write("text", "contents")
    site.run(
        """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell('''
        import io, anypickle
        assert open is not io.open
        def read(path):
            with open(path) as file:
                return file.read()
        with open("payload", "wb") as file:
            anypickle.dump(read, file)
        ''').raise_error()
        """,
        env={"IPYTHONDIR": str(site.folder)},
    )
    data = (site.folder / "payload").read_bytes()
    check_loaded(data, "assert x('text') == 'contents'", cwd=site.folder)
