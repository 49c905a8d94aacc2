"""Prints pickle's and auto's verdict on each case that send_generated.py wrote."""

import json
import pathlib
import pickle

import anypickle
from tests.plugins.auto.generated import facts_of


def verdict(data, expected):
    if isinstance(data, str):
        return f"refused {data}"
    try:
        graph = anypickle.loads(data)
    except anypickle.LoadError as error:
        return f"unloadable {error}"
    try:
        found = facts_of(graph)
    except Exception as error:
        found = type(error)
    if found == expected:
        return "right"
    if isinstance(found, tuple) and found[0] == expected[0]:
        found, expected = next(p for p in zip(found[1], expected[1], strict=True) if p[0] != p[1])
    return f"wrong {found!r} in place of {expected!r}"


for seed, home, facts, theirs, ours in pickle.loads(pathlib.Path("cases").read_bytes()):
    print(json.dumps([seed, home, verdict(theirs, facts), verdict(ours, facts)]))
