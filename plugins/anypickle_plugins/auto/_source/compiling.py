"""From the text of one definition to its code object. Nothing in the text is run."""

import __future__

import ast
import itertools
import re
import weakref
from collections.abc import Iterable
from types import CodeType
from typing import Any, NamedTuple

from anypickle.introspection import reachable

from .._private_apis import warning_filters

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class Source(NamedTuple):
    """A `def` or a lambda, with all else that decides what it compiles to."""

    #: From `line` on, in its own columns. Decorators are blank lines.
    text: str
    filename: str
    line: int
    qualname: str
    free_names: tuple[str, ...]
    is_nested: bool
    futures: tuple[str, ...]
    optimize: int

    @property
    def is_lambda(self) -> bool:
        return self.qualname.endswith("<lambda>")

    @property
    def is_indented(self) -> bool:
        return self.text.lstrip("\n")[:1].isspace()

    @property
    def as_module(self) -> str:
        """Text that parses by itself, with this one's from the second line on."""
        if self.is_lambda:
            return f"(\n{self.text}\n)"
        return ("if 1:\n" if self.is_indented else "\n") + self.text


# By id, since equal code objects can have other names and files.
_origins: dict[int, tuple[weakref.ref[CodeType], Source]] = {}


def origin_of(code: CodeType) -> Source | None:
    """Its own source, or that of a definition around it, if this process has learned either."""
    reference, source = _origins.get(id(code), (None, None))
    return source if reference is not None and reference() is code else None


def note_origin(code: CodeType, source: Source) -> None:
    def forget(reference: Any, key: int = id(code), origins: Any = _origins) -> None:
        origins.pop(key, None)

    _origins[id(code)] = weakref.ref(code, forget), source


def nested_in(code: CodeType) -> Iterable[CodeType]:
    """Itself first."""
    return reachable([code], _children)


def parse(text: str) -> ast.Module:
    tree: ast.Module = _quietly_compile(text, "<source>", ast.PyCF_ONLY_AST, 0)
    return tree


def compile_source(source: Source, imported: Iterable[str] = ()) -> CodeType:
    """`imported` are names that its module imports, whose methods are called in another way."""
    node: Any = parse(source.as_module).body[0]
    node = node.value if source.is_lambda else node.body[0] if source.is_indented else node
    _keep_only_the_code(node)
    ast.increment_lineno(node, source.line - 2)
    statement = ast.copy_location(ast.Expr(node), node) if source.is_lambda else node
    module = parse("".join(f"import {name}\n" for name in imported))
    outermost, depth = _enclosed(statement, source)
    module.body.append(outermost)
    flags = sum(getattr(__future__, name).compiler_flag for name in source.futures)
    code: CodeType = _quietly_compile(module, source.filename, flags, source.optimize)
    for _ in range(depth + 1 + bool(getattr(node, "type_params", None))):
        (code,) = _children(code)
    return _requalified(code, code.co_qualname, source.qualname)


def _keep_only_the_code(node: Any) -> None:
    """The rest are values, which travel as the function's attributes."""
    arguments = node.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for each in ast.walk(arguments):
        if type(each) is ast.arg:
            each.annotation = None
    if type(node) is not ast.Lambda:
        node.returns = None
        for parameter in getattr(node, "type_params", ()):
            parameter.bound = parameter.default_value = None
        if node.lineno > 2:  # a function begins at its first decorator
            statement: Any = parse("\ndecorator").body[0]
            node.decorator_list = [statement.value]


def _enclosed(statement: Any, source: Source) -> tuple[Any, int]:
    """The statement inside the scopes that its qualified name tells of, and their number."""
    parts = source.qualname.split(".")
    scopes = [
        (name, following == "<locals>" or name in _COMPREHENSIONS)
        for name, following in itertools.pairwise(parts)
        if name != "<locals>"
    ]
    # The scope of type parameters, or one that declares it global, leaves no trace in the name.
    has_hidden_scope = source.is_nested and not any(is_function for _, is_function in scopes)
    outermost_function = None
    for name, is_function in reversed([("<scope>", True)] * has_hidden_scope + scopes):
        scope: Any = parse("def f(): pass" if is_function else "class C: pass").body[0]
        scope.name, scope.body, statement = name, [statement], scope
        outermost_function = scope if is_function else outermost_function
    if has_hidden_scope:
        statement.body.insert(0, ast.copy_location(ast.Global([parts[0]]), statement))
    if outermost_function is not None:
        declared = (ast.copy_location(ast.arg(name), statement) for name in source.free_names)
        outermost_function.args.args = list(declared)
    return statement, len(scopes) + has_hidden_scope


def _requalified(code: CodeType, old: str, new: str) -> CodeType:
    """Pythons differ in how they name a lambda in a comprehension."""
    if old == new:
        return code
    constants = (_requalified(c, old, new) if type(c) is CodeType else c for c in code.co_consts)
    qualname = new + code.co_qualname.removeprefix(old)
    return code.replace(co_qualname=qualname, co_consts=tuple(constants))


def _children(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if type(each) is CodeType]


_IGNORED = [
    ("ignore", re.compile("(?#anypickle)"), SyntaxWarning, None, 0),
    # As Python 3.11 calls them.
    ("ignore", re.compile(r"invalid (octal )?(escape|\w+ literal)"), DeprecationWarning, None, 0),
]


def _quietly_compile(text_or_tree: Any, filename: str, flags: int, optimize: int) -> Any:
    """Its warnings were shown when it was first compiled, and may be set to raise."""
    # `catch_warnings` would put back all the filters, which another thread may be changing.
    filters = warning_filters()
    try:
        filters[:0] = _IGNORED
        return compile(text_or_tree, filename, "exec", flags, dont_inherit=True, optimize=optimize)
    finally:
        for entry in filter(filters.__contains__, _IGNORED):
            filters.remove(entry)
