"""Prints which kinds of object each backend gets right.

    python benchmarks/kinds.py [BACKEND ...]

Each sample is defined in an interactive `__main__`, as in a notebook, and checked in a fresh
interpreter. They were chosen for being hard, so they are no measure of everyday objects.
"""

import subprocess
import sys
import textwrap

IMPORTS = (
    "import collections, dataclasses, enum, functools, re, threading, typing, weakref, anypickle\n"
)

# A source that binds x, and what must be true of the copy. None means that it should be refused.
KINDS = {
    "A lambda that uses a global": ("rate = 2\nx = lambda n: rate * n", "x(2) == 4"),
    "Closures that share a cell": (
        """
        def make(n):
            def add():
                nonlocal n
                n += 1
            return add, lambda: n
        x = make(0)
        """,
        "x[0]() is None and x[1]() == 1",
    ),
    "Functions that share a global": (
        "n = 0\ndef add():\n    global n\n    n += 1\nx = add, lambda: n",
        "x[0]() is None and x[1]() == 1",
    ),
    "A submodule reached through its parent": (
        "import xml.dom.minidom\nx = lambda: (lambda: xml.dom.minidom.Node)()",
        "x().__name__ == 'Node'",
    ),
    "A library's sentinel": (
        "import socket\nx = [socket._GLOBAL_DEFAULT_TIMEOUT]",
        "x[0] is __import__('socket')._GLOBAL_DEFAULT_TIMEOUT",
    ),
    "`lru_cache`": ("@functools.lru_cache(4)\ndef x(n): return n", "x.cache_info().maxsize == 4"),
    "`singledispatch`": (
        "@functools.singledispatch\ndef x(v): return 0\nx.register(int, abs)\nx(1)",
        "(x(-1), x('')) == (1, 0)",
    ),
    "`cached_property`": (
        "class A:\n    @functools.cached_property\n    def n(self): return 1\nx = A()",
        "x.n == 1",
    ),
    "`__slots__`": (
        "class A:\n    __slots__ = ('__n',)\nx = A()\nx._A__n = 1",
        "x._A__n == 1 and not hasattr(x, '__dict__')",
    ),
    "Class keywords": (
        "class A:\n    def __init_subclass__(cls, n): cls.n = n\nclass x(A, n=1): pass",
        "x.n == 1",
    ),
    "An override equal to the base's value": (
        "class A: n = 1\nclass x(A): n = 1",
        "'n' in vars(x)",
    ),
    "`NewType`": ("x = typing.NewType('x', int)", "x.__supertype__ is int"),
    "An enum with an alias": ("x = enum.Enum('x', {'A': 1, 'B': 1})", "x.B is x.A is x(1)"),
    "A named tuple with a method": (
        "class A(typing.NamedTuple):\n    n: int\n    def get(self): return self.n\nx = A(1)",
        "x.get() == 1",
    ),
    "A dataclass": (
        "@dataclasses.dataclass\nclass A:\n    n: int\nx = A(1)",
        "dataclasses.fields(x)[0].default is dataclasses.MISSING and x == type(x)(1)",
    ),
    "An exception with its own `__init__`": (
        "class A(Exception):\n    def __init__(self, n): super().__init__(f'<{n}>')\nx = A(1)",
        "str(x) == '<1>'",
    ),
    "An exception's cause": ("x = OSError()\nx.__cause__ = KeyError()", "x.__cause__ is not None"),
    "A name-mangled method": (
        "class A:\n    def __get(self): return 1\nx = A()._A__get",
        "x() == 1",
    ),
    "A dict beside its view": ("d = {}\nx = d, d.keys()", "x[0].update(a=1) or 'a' in x[1]"),
    "A weak reference into the graph": ("s = set()\nx = s, weakref.ref(s)", "x[1]() is x[0]"),
    "A match": ("x = re.search('b', 'ab')", "x.span() == (1, 2)"),
    "An array subclass's attribute": (
        "import numpy\nclass A(numpy.ndarray): pass\nx = numpy.ones(1).view(A)\nx.unit = 'kg'",
        "x.unit == 'kg'",
    ),
    "A set member hashed inside a cycle": (
        "class A:\n    def __hash__(self): return self.n\nx = A()\nx.n = 1\nx.near = {x}",
        "x in x.near",
    ),
    "A weak reference out of the graph": ("s = set()\nx = weakref.ref(s)", None),
    "A lock": ("x = threading.Lock()", None),
    "An open file": ("import os\nx = open(os.devnull)", None),
}


def run(code, stdin=b""):
    command = [sys.executable, "-W", "ignore", "-c", IMPORTS + code]
    return subprocess.run(command, input=stdin, capture_output=True, timeout=20)


def verdict(backend, source, check):
    write = f"\nimport sys\nsys.stdout.buffer.write(anypickle.dumps(x, backend={backend!r}))"
    dumped = run(textwrap.dedent(source) + write)
    if dumped.returncode:
        return "refused" if b"DumpError" in dumped.stderr else "the sample is broken"
    if check is None:
        return "accepted"
    read = "import sys\nx = anypickle.load(sys.stdin.buffer)\nprint('loaded')\n"
    try:
        loaded = run(f"{read}assert {check}", dumped.stdout)
    except subprocess.TimeoutExpired:
        return "**hangs**"
    if not loaded.stdout:
        return "fails to load"
    return "**wrong**" if loaded.returncode else "right"


def main():
    backends = sys.argv[1:] or ["auto", "pickle", "cloudpickle", "dill"]
    print("| Kind |", " | ".join(backends), "|")
    print("|" + "---|" * (1 + len(backends)))
    for kind, sample in KINDS.items():
        print(f"| {kind} |", " | ".join(verdict(backend, *sample) for backend in backends), "|")


if __name__ == "__main__":
    main()
