"""Prints each name of anypickle's that is looked up while new pickles are loaded and used."""

import pickle
import sys

import anypickle
from tests import stored_handouts as handouts
from tests import stored_samples as samples

makers = [handouts.scopes, handouts.errors, handouts.remote_error, handouts.functions]
makers += [handouts.methods, handouts.reports, handouts.bound_methods]
makers += [samples.plain_data, samples.running_pipe, anypickle.DumpError]
if anypickle.current_backend().name == "pickle":
    makers.remove(handouts.bound_methods)
if anypickle.current_backend().name == "auto":
    makers += (
        handouts.decorated,
        samples.repaired_data,
        samples.restored_data,
        samples.guessing_code,
    )

objects = [make() for make in makers]
payloads = [*map(anypickle.dumps, objects), pickle.dumps(samples.Record(field=objects[-1]))]
task = pickle.dumps(handouts.task_with_a_large_array())

names = set()
sys.addaudithook(lambda event, name: event == "pickle.find_class" and names.add(".".join(name)))
for payload in payloads:
    anypickle.loads(payload)
pickle.loads(task)()
print(*(name for name in names if name.startswith("anypickle")))
