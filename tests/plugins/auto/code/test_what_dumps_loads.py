"""What `auto` writes, another process can load, and it acts there as it does here."""

import sys

import pytest

from tests.support import check_loaded, needs

pytestmark = needs("cloudpickle")


@pytest.fixture
def sent(site):
    """Run cells that define `x`, and then assertions on its copy in another process."""

    def check(cells, assertions):
        dump = "\nimport anypickle, pathlib; pathlib.Path('x').write_bytes(anypickle.dumps(x))"
        site.run_cell(cells + dump)
        data = (site.folder / "x").read_bytes()
        check_loaded(data, assertions, path=[site.folder], env={"WHO": "receiver"})

    return check


@pytest.fixture
def refused(site):
    def check(cells, *words):
        dump = f"with raises(anypickle.DumpError, *{words}): anypickle.dumps(x)"
        site.run_cell(f"import anypickle\n{cells}\n{dump}")

    return check


LOCKED = """
import functools, threading
class locked:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.lock = threading.Lock()
    def __call__(self): return self.__wrapped__()
    def __get__(self, obj, cls): return self
@locked
def f(): return 1
@locked
def copied(): return 2
del copied.lock
"""


def test_what_a_module_exports_goes_by_name_only_if_it_cannot_be_copied(site, sent):
    site.write("lib.py", LOCKED)
    cells = "import lib; e = KeyError(); e.__cause__ = KeyError(lib.f); x = lib.f, lib.copied, e"
    sent(
        cells,
        "import lib; assert x[0] is x[2].__cause__.args[0] is lib.f and x[1] is not lib.copied",
    )


def test_a_notebooks_is_refused_with_its_path(refused):
    refused(LOCKED + "x = [f]", "obj[0].lock")


NAMED = "class Named:\n  def __reduce__(self): return 'ONE'\nONE = Named()\n"


def test_no_name_is_written_that_only_the_notebook_has(sent, refused):
    sent(NAMED + "x = ONE, lambda v: v is ONE", "assert x[1](x[0])")
    for reduced in "'f'", "pkgutil.resolve_name, ('__main__:f',)":
        wrapper = (
            f"class W:\n  def __call__(s): return s.n[0]\n  def __reduce__(s): return {reduced}"
        )
        sent(f"import pkgutil\n{wrapper}\nx = f = W(); f.n = [1]", "assert x() == 1")
    refused(NAMED + "ONE.items = []; x = {'k': ONE}", "obj['k']", "__main__.ONE")


@pytest.mark.parametrize(
    "making",
    [
        "spec = importlib.util.spec_from_file_location('m', 'far/net.py')\n"
        "m = sys.modules['m'] = importlib.util.module_from_spec(spec); spec.loader.exec_module(m)",
        "m = sys.modules['m'] = types.ModuleType('m'); exec(open('far/net.py').read(), vars(m))",
        "spec = importlib.util.spec_from_file_location('p', 'far/__init__.py')\n"
        "sys.modules['p'] = importlib.util.module_from_spec(spec); import p.net as m",
    ],
    ids=["from a path", "by hand", "in a package from a path"],
)
def test_a_module_that_nobody_else_could_import_goes_by_value(site, making):
    site.write("far/__init__.py", "")
    site.write("far/net.py", "WIDTH = 8\nclass Net:\n  def width(self): return WIDTH")
    site.write("m.py", "another = 1")
    dump = "\nopen('x', 'wb').write(anypickle.dumps([m.Net(), m]))"
    site.run("import anypickle, importlib.util, sys, types\n" + making + dump)
    data = (site.folder / "x").read_bytes()
    check_loaded(data, "assert x[0].width() == 8 and type(x[0]) is x[1].Net", path=[site.folder])


def test_a_module_that_was_reloaded_still_goes_by_name(site, sent):
    site.write("lib.py", "class A: pass")
    sent("import importlib, lib; x = importlib.reload(lib).A", "import lib; assert x is lib.A")


@pytest.mark.engines
@needs("msgspec")
def test_msgspecs_structs(sent):
    cells = """
import msgspec
class Base(msgspec.Struct, frozen=True, tag=True, rename="camel"):
    user_id: int
class Event(Base, kw_only=True, omit_defaults=True):
    tags: list[str] = msgspec.field(default_factory=list)
    parent: "Event | None" = None
    def twice(self): return 2 * self.user_id
    def __post_init__(self): assert self.user_id
x = Event(3, tags=["a"])
"""
    checks = """
        import msgspec
        text = msgspec.json.encode(x)
        assert text == b'{"type":"Event","userId":3,"tags":["a"]}' and x.twice() == 6
        assert msgspec.json.decode(text, type=type(x)) == x and type(x)(1).tags == []
        with raises(AssertionError): type(x)(0)
    """
    sent(cells, checks)


@pytest.mark.engines
@needs("msgspec")
def test_a_class_with_another_compiled_metaclass_is_refused(refused):
    cells = "import msgspec\nclass Meta(type(msgspec.Struct)): pass\n"
    refused(cells + "class x(msgspec.Struct, metaclass=Meta): a: int", "metaclass Meta is compiled")


@pytest.mark.parametrize(
    "lister",
    [
        "x = lambda: [c.__name__ for c in Base.__subclasses__()]",
        "x = Base.names",
        "x = functools.partial(lambda cls: [c.__name__ for c in cls.__subclasses__()], Base)",
        "x = (lambda f, c=Base: lambda: f(c))(lambda c: [s.__name__ for s in c.__subclasses__()])",
    ],
)
def test_code_that_lists_subclasses_takes_them_along(sent, lister):
    method = "@classmethod\n  def names(cls): return [c.__name__ for c in cls.__subclasses__()]"
    base = f"import functools\nclass Base:\n  {method if 'names' in lister else 'pass'}\n"
    cells = base + "class A(Base): pass\nclass B(Base): pass\n" + lister
    sent(cells, "import gc; gc.collect(); assert x() == ['A', 'B']")


def test_a_global_that_stayed_at_home_raises_however_it_is_looked_up(sent):
    cells = """
near, far = 1, 2
x = lambda code: near and eval(code, {"g": globals()})
"""
    checks = """
        assert x("g['near'], g.get('no', 3), 'far' in g, eval('near + 1', g)") == (1, 3, True, 2)
        for way in "g['far']", "g.get('far', 0)", "dict(g)", "list(g.values())", "eval('far', g)":
            with raises(NameError, "stayed with the sender"): x(way)
        assert x("exec('far = 5', g)") is None and x("g['far']") == 5
    """
    sent(cells, checks)


def test_the_environment_is_the_receivers_in_code_and_refused_as_data(sent, refused):
    cells = """
from os import environ
get = environ.get
class Settings:
    source = environ
def f(default=environ, *, keyword=environ):
    return {environ["WHO"], default["WHO"], keyword["WHO"], get("WHO"), Settings.source["WHO"]}
x = f, (lambda held: lambda: held["WHO"])(environ)
"""
    sent(cells, "assert (x[0](), x[1]()) == ({'receiver'}, 'receiver')")
    refused(cells + "x = f, {'env': environ}", "os.environ belongs to this process")


def test_a_scanner(sent):
    cells = "import re; x = re.Scanner([('[a-z]+', lambda _, text: text), (' ', None)], re.I)"
    sent(cells, "assert x.scan('a Bc') == (['a', 'Bc'], '')")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15")
def test_lazy_imports_and_sentinels(site, sent):
    cells = """
lazy import colorsys
lazy from json import dumps
lazy from absent import thing
MISSING = sentinel("MISSING", repr="<missing>")
def f(value=MISSING):
    return thing if value is None else (value is MISSING, dumps(colorsys.ONE_THIRD > 0))
import anypickle
key = anypickle.fingerprint(f)
x = anypickle.loads(anypickle.dumps(f)), MISSING
assert f() and key == anypickle.fingerprint(f)
"""
    checks = """
        assert x[0](x[1]) == (True, "true") and repr(x[1]) == "<missing>"
        with raises(ImportError, "absent"): x[0](None)
    """
    sent(cells, checks)
