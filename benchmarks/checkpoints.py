"""Times checkpoints of 256 MB beside joblib, torch and a raw write. Needs them and psutil.

    python benchmarks/checkpoints.py [--quick]

Every write ends with an fsync, in the folder of temporary files. Loads read from the page cache.
"""

import dataclasses
import functools
import os
import pathlib
import pickle
import tempfile
import threading

import joblib
import numpy
import psutil
import torch
from timing import is_quick, ratio_of, report, table, take_turns

from anypickle import checkpoint


def synced(write, path):
    with open(path, "wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())


def extra_memory(function):
    """The growth of the resident set, which unlike tracemalloc sees torch's allocations."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    function()
    done.set()
    watcher.join()
    return max(sizes) - sizes[0]


def measure(kind, arrays, obj, peer, dump, load, folder, rounds):
    ours, theirs, raw = folder / "ours", folder / "theirs", folder / "raw"
    save = functools.partial(checkpoint.save, obj, ours)
    size = sum(array.nbytes for array in arrays)
    report(f"Extra memory to save {kind}, to their size", extra_memory(save) / size, 0.1)
    writers = {
        "ours": save,
        "raw": lambda: synced(lambda file: file.writelines(arrays), raw),
        "peer": lambda: synced(functools.partial(dump, obj), theirs),
    }
    times = take_turns(writers, rounds)
    report(f"Saving {kind}, to a raw write", ratio_of(times, "ours", "raw"), 1.2)
    report(f"The same, to {peer}", ratio_of(times, "ours", "peer"))
    readers = {
        "ours": lambda: checkpoint.load(ours),
        "mapped": lambda: checkpoint.load(ours, mmap=True),
        "peer": lambda: load(theirs),
    }
    times = take_turns(readers, rounds)
    report(f"Verified loading of {kind}, to {peer}", ratio_of(times, "ours", "peer"), 1.0)
    report(f"The same with `mmap=True`, to {peer}", ratio_of(times, "mapped", "peer"), 1 / 3)


@dataclasses.dataclass
class Row:
    number: int
    name: str


def measure_records(count, path, rounds):
    rows = [Row(number, f"row {number}") for number in range(count)]
    plain = path.with_suffix(".pickle")
    times = take_turns(
        {
            "save": lambda: checkpoint.save(rows, path),
            "dump": lambda: synced(functools.partial(pickle.dump, rows), plain),
            "load": lambda: checkpoint.load(path),
            "loads": lambda: pickle.loads(plain.read_bytes()),
        },
        rounds,
    )
    report(f"Saving {count:,} dataclass instances, to pickle", ratio_of(times, "save", "dump"))
    report("Loading them, to pickle", ratio_of(times, "load", "loads"))


def main():
    quick = is_quick(__doc__)
    random, rounds = numpy.random.default_rng(0), 1 if quick else 11
    arrays = [random.random(20_000 if quick else 2_000_000) for _ in range(16)]
    tensors = list(map(torch.from_numpy, arrays))
    table("Measure", "Ratio", "Target")
    with tempfile.TemporaryDirectory() as name:
        where = pathlib.Path(name), rounds
        measure("arrays", arrays, arrays, "joblib", joblib.dump, joblib.load, *where)
        measure_records(200 if quick else 20_000, where[0] / "rows", rounds)
        measure("tensors", arrays, tensors, "torch", torch.save, torch.load, *where)


if __name__ == "__main__":
    main()
