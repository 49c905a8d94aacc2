"""Programs that define classes and link their instances, made from parts by a seed.

`facts_of` describes such a graph without pickle's protocols, so that two processes can compare it.
"""

import collections
import random
import sys
import types

IMPORTS = """
import abc, collections, datetime, decimal, fractions, pathlib, threading, types, typing, weakref
import anypickle
put = object.__setattr__
"""
#: Each base, with the arguments of its `__new__` if it is immutable, or else how to add to it.
BASES = {
    "object": ("", None),
    "abc.ABC": ("", None),
    "types.SimpleNamespace": ("", None),
    "Exception": ("", None),
    "OSError": ("", None),
    "dict": ("", "dict.__setitem__({0}, {key}, {1})"),
    "collections.OrderedDict": ("", "collections.OrderedDict.__setitem__({0}, {key}, {1})"),
    "collections.defaultdict": ("", "dict.__setitem__({0}, {key}, {1})"),
    "collections.Counter": ("", "dict.__setitem__({0}, {key}, {1})"),
    "list": ("", "list.append({0}, {1})"),
    "collections.deque": ("", "collections.deque.append({0}, {1})"),
    "set": ("", "set.add({0}, {key})"),
    "bytearray": ("", "bytearray.append({0}, 7)"),
    "tuple": ("(tag, tag + 1)", None),
    "frozenset": ("[tag, -1]", None),
    "str": ("str(tag) * 2", None),
    "bytes": ("[tag, 2]", None),
    "int": ("tag * 1000", None),
    "float": ("tag / 4", None),
    "complex": ("tag, 2", None),
    "datetime.date": ("2000 + tag, 1, 2", None),
    "datetime.datetime": ("2000 + tag, 1, 2, 3", None),
    "datetime.timedelta": ("tag, 5", None),
    "decimal.Decimal": ("f'{tag}.5'", None),
    "fractions.Fraction": ("tag, 7", None),
    "pathlib.PurePosixPath": ("'a', str(tag)", None),
    "collections.namedtuple('Pair', 'a b')": ("tag, 1", None),
}
FIELDS = "tag", "links", "extra"
OURS = "Class", "Mixin", "Serializable"
NO_SLOTS = ("tuple", "bytes", "int", "collections.namedtuple")
STATES = [
    "",
    "",
    "",
    "def __getstate__(self): return {k: getattr(self, k) for k in %(fields)r}\n"
    "def __setstate__(self, state): [put(self, *item) for item in state.items()]",
    "def __getstate__(self): return [getattr(self, k) for k in %(fields)r]\n"
    "def __setstate__(self, state): [put(self, *item) for item in zip(%(fields)r, state)]",
]
QUIRKS = [
    "def __setattr__(self, name, value): raise AttributeError('frozen')",
    "def __setitem__(self, key, value): super().__setitem__(key, [value])",
    "def append(self, item): super().append([item])",
    "def extend(self, items): super().extend([item] for item in items)",
    "def items(self): return []",
    "def __iter__(self): return iter(())",
    "def __bool__(self): return False",
    "def __getattr__(self, name): raise KeyError(name) if name[0] != '_' else AttributeError(name)",
    "constant = [1, (2,)]",
    "size = property(lambda self: self.tag + FACTOR)",
]
HASHES = [
    "__hash__, __eq__ = object.__hash__, object.__eq__",
    "def __hash__(self): return hash(self.tag)\n__eq__ = object.__eq__",
    "def __hash__(self): return hash(('t', self.tag))\n"
    "def __eq__(self, other): return type(other) is type(self) and other.tag == self.tag",
]
LINKS = [
    "{}",
    "{}",
    "({}, 1)",
    "{{{}}}",
    "frozenset([{}])",
    "{{{}: 1}}",
    "{{'k': {}}}",
    "{{({}, 0)}}",
    "collections.OrderedDict([({}, 2)])",
    "{}.method",
    "closure({})",
]


def new_class(rng, name, parents):
    """Its source, and the entry of BASES that it derives from."""
    parent, root = rng.choice(parents) if parents and rng.random() < 0.25 else (None, None)
    root = root or rng.choice([*BASES, "object", "object", "object"])
    arguments = BASES[root][0]
    mixin = rng.choice(["", "", "", "anypickle.Serializable, ", "Mixin, "]) if not parent else ""
    is_slotted = not parent and not root.startswith(NO_SLOTS) and rng.random() < 0.3
    body = [f"__slots__ = {rng.choice([FIELDS, (*FIELDS[:2], '__dict__')])}"] * is_slotted
    body += ["tag = -1"] * (not parent and not is_slotted and rng.random() < 0.5)
    if not parent:
        body += rng.choice(HASHES), "def method(self): return self.tag * FACTOR"
        body.append(rng.choice(STATES) % {"fields": FIELDS})
        signature = rng.choice(["tag", "tag=0", "*, tag"])
        if rng.random() < 0.6:
            new = f"def __new__(cls, {signature}): return super().__new__(cls, {arguments})"
            body.append(new if arguments or rng.random() < 0.5 else "")
            body.append(f"def __init__(self, {signature}): put(self, 'tag', tag)")
    body += rng.sample(QUIRKS, rng.choice([0, 0, 1, 2])) or ["pass"]
    lines = "".join(f"    {line}\n" for part in body for line in part.splitlines())
    return f"class {name}({mixin}{parent or root}):\n{lines}", root


def program(seed):
    """Source that defines `build()`, which gives an entry into a graph and all its nodes."""
    rng = random.Random(seed)
    source = [IMPORTS, "FACTOR = 3", "class Mixin: __slots__ = ()"]
    source.append("def closure(node): return lambda: node")
    classes = []
    for number in range(rng.randint(1, 3)):
        text, root = new_class(rng, f"Class{seed}x{number}", classes)
        source.append(text)
        classes.append((f"Class{seed}x{number}", root))
    chosen, steps = rng.choices(classes, k=rng.randint(1, 5)), []
    for tag, (name, root) in enumerate(chosen):
        base = "tuple" if "namedtuple" in root else root
        arguments = "(tag, 1)" if "namedtuple" in root else BASES[root][0]
        steps.append(f"tag = {tag}; n{tag} = {base}.__new__({name}, {arguments})")
        steps += [f"{root}.__init__(n{tag}, {arguments})"] * (
            "Path" in root and sys.version_info >= (3, 12)
        )
        steps += (f"put(n{tag}, {k!r}, {v})" for k, v in zip(FIELDS, (tag, [], None), strict=True))
    nodes = [f"n{tag}" for tag in range(len(chosen))]
    for _ in range(rng.randint(0, 6)):
        holder, target = rng.randrange(len(nodes)), rng.choice(nodes)
        link, adder = rng.choice(LINKS).format(target), BASES[chosen[holder][1]][1]
        ways = ["{0}.links.append({1})", "put({0}, 'extra', {1})", *[adder] * 2 * bool(adder)]
        key = rng.choice([target, repr(target)])
        steps.append(rng.choice(ways).format(nodes[holder], link, key=key))
    if rng.random() < 0.1:
        steps.append(f"{rng.choice(classes)[0]}.favourite = {rng.choice(nodes)}")
    entry = rng.choice(nodes) + rng.choice(["", "", ".links", ".extra"])
    steps.append(f"return {entry}, [{', '.join(nodes)}]")
    return "\n".join([*source, "def build():", *(f"    {step}" for step in steps)])


def facts_of(graph):
    entry, nodes = graph
    numbers = {id(node): number for number, node in enumerate(nodes)}

    def show(obj):
        kind = type(obj)
        if id(obj) in numbers:
            return f"n{numbers[id(obj)]}"
        if kind is types.MethodType:
            return f"method({show(obj.__self__)}, {obj()})"
        if kind is types.FunctionType:
            return f"closure({show(obj())})"
        return f"{kind.__name__}{contents(obj)}"

    def contents(obj):
        for base in collections.OrderedDict, dict:
            if isinstance(obj, base):
                return [(show(k), show(v), dict.__contains__(obj, k)) for k, v in base.items(obj)]
        for base in set, frozenset:
            if isinstance(obj, base):
                return sorted((show(m), base.__contains__(obj, m)) for m in base.__iter__(obj))
        for base in list, tuple, collections.deque:
            if isinstance(obj, base):
                return [show(item) for item in base.__iter__(obj)]
        base = next(b for b in type(obj).__mro__ if not b.__name__.startswith(OURS))
        is_opaque = base.__repr__ is object.__repr__ or base is types.SimpleNamespace
        return (
            ""
            if is_opaque
            else base.__str__(obj)
            if "Path" in base.__name__
            else base.__repr__(obj)
        )

    def node_facts(node):
        fields = {name: show(object.__getattribute__(node, name)) for name in FIELDS}
        others = sorted(vars(node).keys() - FIELDS) if type(node).__dictoffset__ else None
        names = [base.__name__ for base in type(node).__mro__]
        return names, contents(node), fields, others, node.method()

    return show(entry), [node_facts(node) for node in nodes]
