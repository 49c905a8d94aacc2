"""Times anypickle's `auto` beside pickle, cloudpickle and dill, and prints ratios.

    python benchmarks/speed.py [--quick]

The contenders take turns within each round. A ratio is the median of the rounds' ratios.
"""

import compileall
import contextlib
import functools
import gc
import hmac
import os
import pickle
import platform
import statistics
import subprocess
import sys
import threading
import time
import tracemalloc

import cloudpickle
import dill
import workloads
from timing import is_quick, report, row, table, verdict

import anypickle
import anypickle_plugins

PEERS = {
    "pickle": functools.partial(pickle.dumps, protocol=5),
    "cloudpickle": cloudpickle.dumps,
    "dill": functools.partial(dill.dumps, protocol=5),
}
# These need torch and scikit-learn, so a quick run leaves them out.
HEAVY = [
    ("a tensor of 10 floats", workloads.small_tensor, "cloudpickle", 1.2),
    ("a fitted scikit-learn model", workloads.model, "cloudpickle", 1.2),
]


class Bench:
    def __init__(self, quick):
        self.rounds, self.seconds = (1, 0.001) if quick else (21, 0.03)

    def ratio(self, ours, theirs, most_rounds=21):
        """Each argument is a function and what to call it with."""
        repeats = self._repeats(*ours), self._repeats(*theirs)
        return statistics.median(
            self._time(*ours, repeats[0]) / self._time(*theirs, repeats[1])
            for _ in range(min(self.rounds, most_rounds))
        )

    def _repeats(self, function, argument):
        """As many calls as fill a round. A few calls say little, since the first is slow."""
        function(argument)
        repeats = 1
        while (each := self._time(function, argument, repeats)) * repeats < self.seconds / 4:
            repeats *= 4
        return max(1, int(self.seconds / each))

    @staticmethod
    def _time(function, argument, repeats):
        gc.collect()
        start = time.perf_counter()
        for _ in range(repeats):
            function(argument)
        return (time.perf_counter() - start) / repeats

    def after_collections(self, generation, obj):
        def once(dumps):
            gc.collect(generation)
            start = time.perf_counter()
            dumps(obj)
            return time.perf_counter() - start

        return statistics.median(
            once(anypickle.dumps) / once(cloudpickle.dumps) for _ in range(self.rounds)
        )

    def in_new_processes(self, *programs):
        """Milliseconds for each (setup, timed) pair of statements."""
        # As after an installation, which leaves compiled modules behind.
        for package in anypickle, anypickle_plugins:
            compileall.compile_dir(package.__path__[0], quiet=1)
        template = "import time\n{}\nt = time.perf_counter()\n{}\nprint(time.perf_counter() - t)"
        rounds = [
            [
                float(subprocess.check_output([sys.executable, "-c", template.format(*program)]))
                for program in programs
            ]
            for _ in range(self.rounds)
        ]
        return [1000 * statistics.median(times) for times in zip(*rounds, strict=True)]


def peak_memory(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def find_culprit(obj):
    return anypickle.explain(obj).problems[0].path


def dumping(bench):
    table("`dumps` of", *(f"x {name}" for name in PEERS), "Target")
    for label, make, peer, limit in [
        ("a three-key dict", workloads.small_dict, "cloudpickle", 1.0),
        ("one instance", workloads.instance, "cloudpickle", 1.2),
        ("an `argparse.Namespace`", workloads.namespace, "cloudpickle", 1.2),
        ("a message of five objects", workloads.message, "cloudpickle", 1.2),
        ("one exception", workloads.exception, "cloudpickle", 2.0),
        ("5,000 exceptions", workloads.exceptions, "cloudpickle", 2.0),
        ("an array of 100 floats", workloads.small_array, None, None),
        ("a frame of 10 rows", workloads.small_frame, None, None),
        ("one closure", workloads.closure, "cloudpickle", 1.1),
        ("an instance of a local dataclass", workloads.local_dataclass, "cloudpickle", 2.5),
        ("20,000 dict records", workloads.records, "pickle", 1.2),
        ("20,000 instances", workloads.instances, "pickle", 1.2),
        (
            "the same and a closure",
            lambda: [*workloads.instances(), workloads.closure()],
            "cloudpickle",
            0.6,
        ),
        ("a 64 MB array", workloads.array, "pickle", 1.2),
        *(HEAVY if bench.rounds > 1 else ()),
    ]:
        obj = make()
        ratios = {
            name: bench.ratio((anypickle.dumps, obj), (dumps, obj))
            for name, dumps in PEERS.items()
            if name != "pickle" or not ("closure" in label or "local" in label)
        }
        cells = (ratios.get(name, "fails") for name in PEERS)
        row(label, *cells, f"{peer}: {verdict(ratios[peer], limit)}" if peer else "")


def depth(bench):
    table("`dumps` of a chain of", "x pickle, for as many unlinked instances", "Target")
    for count in 5 * workloads.COUNT, 50 * workloads.COUNT:
        head, unlinked = workloads.chain(count)
        ratio = bench.ratio((anypickle.dumps, head), (PEERS["pickle"], unlinked), most_rounds=3)
        report(f"{count:,} instances", ratio, 5.0)


def loading(bench):
    table("`loads` of", "x pickle", "Target")
    for label, make, allow, limit in [
        ("the three-key dict", workloads.small_dict, None, 6.0),
        ("the instance", workloads.instance, None, 3.5),
        ("the message", workloads.message, None, 1.5),
        ("the closure, beside cloudpickle's", workloads.closure, None, 1.3),
        ("the records", workloads.records, None, 1.2),
        ("the instances", workloads.instances, None, 1.2),
        ("the large array", workloads.array, None, 1.2),
        ("the records, with `allow=()`", workloads.records, (), 1.5),
        ("the instances, with `allow=[cls]`", workloads.instances, [workloads.Record], 5.0),
    ]:
        obj = make()
        loads = (
            anypickle.loads if allow is None else functools.partial(anypickle.loads, allow=allow)
        )
        theirs = PEERS["cloudpickle" if "closure" in label else "pickle"](obj)
        report(label, bench.ratio((loads, anypickle.dumps(obj)), (pickle.loads, theirs)), limit)


def choosing_and_signing(bench):
    table("Time for", "Ratio", "Target")
    obj = workloads.small_dict()
    default = functools.partial(_each_of_many, anypickle.dumps, contextlib.nullcontext())
    for label, dumps, block in [
        ('`with backend("pickle")`', anypickle.dumps, anypickle.backend("pickle")),
        ('`backend="auto"`', lambda obj: anypickle.dumps(obj, backend="auto"), None),
        ('`serializer("auto")`', anypickle.serializer("auto").dumps, None),
    ]:
        named = functools.partial(_each_of_many, dumps, block or contextlib.nullcontext())
        ratio = bench.ratio((named, obj), (default, obj))
        report(f"A three-key dict under {label}, to the default", ratio, 1.5)

    key = bytes(32)
    signing = anypickle.serializer("auto", codecs=[anypickle.codecs.signed(key)]).dumps
    by_hand = lambda obj: hmac.digest(key, anypickle.dumps(obj), "sha256")
    ratio = bench.ratio((signing, array := workloads.array()), (by_hand, array))
    report("Signing a 64 MB array, to `dumps` and the bare HMAC", ratio, 1.2)


def _each_of_many(dumps, block, obj):
    with block:
        for _ in range(1000):
            dumps(obj)


def everything_else(bench):
    table("Measure", "Ratio", "Target")
    obj = workloads.array()
    report(
        "Peak memory of `dumps`, to the array", peak_memory(anypickle.dumps, obj) / obj.nbytes, 1.2
    )
    with open(os.devnull, "wb") as file:
        report(
            "Peak memory of `dump`, to the array",
            peak_memory(anypickle.dump, obj, file) / obj.nbytes,
        )

    ordinary, routed = workloads.instances(), workloads.instances(cls=workloads.SerializableRecord)
    for label, dumps, limit in (
        ("anypickle", anypickle.dumps, 2.5),
        ("pickle", PEERS["pickle"], None),
    ):
        ratio = bench.ratio((dumps, routed), (dumps, ordinary))
        report(f"`Serializable` to ordinary instances, under `{label}.dumps`", ratio, limit)

    holders = workloads.SerializableHolder(), workloads.Holder()
    ratio = bench.ratio(*((PEERS["pickle"], holder) for holder in holders))
    report("The same for one that holds 50,000 records", ratio, 3.0)

    for label, generation in ("young", 0), ("full", 2):
        ratio = bench.after_collections(generation, workloads.instance())
        report(f"`dumps` of one instance after a {label} collection, to cloudpickle", ratio)

    for label, make in ("instances", workloads.instances), ("closures", workloads.closures):
        few, many = make(workloads.COUNT // 10), make()
        ratio = bench.ratio((anypickle.dumps, many), (anypickle.dumps, few))
        report(f"Time for 20,000 {label}, to 2,000", ratio)
        ratio = peak_memory(anypickle.dumps, many) / peak_memory(anypickle.dumps, few)
        report(f"Memory for 20,000 {label}, to 2,000", ratio)

    for label, graph in workloads.graphs_to_explain():
        ratio = bench.ratio((find_culprit, [graph, threading.Lock()]), (PEERS["pickle"], graph))
        report(f"`explain` of a lock among 100,000 {label}, to pickle", ratio, 20.0)

    ours, theirs, first, first_closure = bench.in_new_processes(
        ("", "import anypickle"),
        ("", "import cloudpickle"),
        ("", "import anypickle; anypickle.dumps({})"),
        ("", "import anypickle; anypickle.dumps(lambda: 1)"),
    )
    report(f"`import anypickle` ({ours:.0f} ms), to `import cloudpickle`", ours / theirs, 1.0)
    report(f"That and a first `dumps` of a dict ({first:.0f} ms)", first / theirs, 1.25)
    report(f"The same for a lambda ({first_closure:.0f} ms)", first_closure / theirs)


def main():
    bench = Bench(is_quick(__doc__))
    print(
        f"Python {platform.python_version()}, cloudpickle {cloudpickle.__version__}, "
        f"dill {dill.__version__}, {platform.system()} {platform.machine()}"
    )
    with anypickle.backend("auto"):
        anypickle.dumps(workloads.closure())  # loads the plugin and cloudpickle
    if bench.rounds == 1:
        gc.freeze()  # so that the collection before each call is quick
    dumping(bench)
    loading(bench)
    depth(bench)
    choosing_and_signing(bench)
    everything_else(bench)


if __name__ == "__main__":
    main()
