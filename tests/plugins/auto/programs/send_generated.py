"""Dumps the graphs of a range of seeds, with their classes in a module and in a notebook."""

import importlib
import os
import pathlib
import pickle
import sys

import anypickle
from tests.plugins.auto.generated import facts_of, program


def attempt(dumps, graph, protocol):
    try:
        return dumps(graph, protocol)
    except Exception as error:
        return repr(error)


def cases(seed):
    pathlib.Path(f"case{seed}.py").write_text(program(seed))
    importlib.invalidate_caches()
    for home in f"case{seed}", "__main__":
        try:
            exec(program(seed) * (home == "__main__"), vars(sys.modules["__main__"]))
            graph, protocol = importlib.import_module(home).build(), (2, 4, 5, 5)[seed % 4]
            facts = facts_of(graph)
        except (AttributeError, KeyError, TypeError):
            return  # the parts do not fit, as when a base assigns to a frozen class
        theirs = attempt(pickle.dumps, graph, protocol) if home != "__main__" else "not tried"
        yield seed, home, facts, theirs, attempt(anypickle.dumps, graph, protocol)


seeds = range(*map(int, os.environ["SEEDS"].split()))
pathlib.Path("cases").write_bytes(pickle.dumps([case for seed in seeds for case in cases(seed)]))
