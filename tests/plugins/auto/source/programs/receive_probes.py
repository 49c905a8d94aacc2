"""Prints what the probes in the file `probes` return, once they have been passed on again."""

import os
import pathlib
import warnings

import anypickle
from anypickle import checkpoint

warnings.simplefilter("error")
if os.environ["WAY"] == "checkpoint":
    probes = checkpoint.load("probes")
else:
    probes = anypickle.loads(pathlib.Path("probes").read_bytes())
if os.environ["WAY"] != "task":
    probes = anypickle.loads(anypickle.dumps(probes, backend="auto(code=source)"))
for name, probe in probes.items():
    print(name, ascii(probe()))
