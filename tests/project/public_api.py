"""The public names and signatures, as lines. Run it to print what public_api.txt should hold."""

import importlib
import inspect
import re
import sys

MODULES = [
    "anypickle",
    "anypickle.checkpoint",
    "anypickle.pipes",
    "anypickle.testing",
    "anypickle.toolkit",
    "anypickle.workers",
]
TORCH_MODULES = ["anypickle.pipes.torch", "anypickle.workers.torch"]
#: All that payloads, checkpoints and pipes may refer to by name.
PERMANENT_MODULES = [
    "anypickle._rebuild",
    "anypickle.checkpoint.rebuild",
    "anypickle.pipes.rebuild",
    "anypickle_plugins.auto.rebuild",
]


def signature_of(function):
    signature, empty = inspect.signature(function), inspect.Parameter.empty
    bare = [parameter.replace(annotation=empty) for parameter in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=empty))
    return re.sub(r"<function (\w+) at \w+>", r"\1", text)


def is_ours(cls):
    return cls.__module__.startswith("anypickle")


def describe(name, obj):
    if not isinstance(obj, type):
        yield name + (signature_of(obj) if inspect.isfunction(obj) else "")
        return
    bases = [base.__name__ for base in obj.__bases__ if base.__name__[0] != "_"]
    yield f"{name}: {', '.join(bases)}" if issubclass(obj, Exception) else name
    members = {key for base in filter(is_ours, obj.__mro__) for key in vars(base)}
    for key in sorted(members):
        if key == "__init__" or not key.startswith(("_", "test_")):
            yield from describe_member(f"{name}.{key}", inspect.getattr_static(obj, key))


def describe_member(name, member):
    yield name + (signature_of(member) if inspect.isfunction(member) else "")


def public_lines(modules):
    for module in map(importlib.import_module, modules):
        for name in sorted(module.__all__):
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))


def permanent_lines():
    for module in map(importlib.import_module, PERMANENT_MODULES):
        for name, obj in sorted(vars(module).items()):
            if name[0] != "_" and getattr(obj, "__module__", None) == module.__name__:
                yield from describe_member(f"{module.__name__}.{name}", obj)


if __name__ == "__main__":
    wanted = permanent_lines() if "permanent" in sys.argv else public_lines(MODULES + TORCH_MODULES)
    print(*wanted, sep="\n")
