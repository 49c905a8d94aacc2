"""What the benchmarks share: taking turns, and printing tables."""

import argparse
import gc
import statistics
import time


def is_quick(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="one short round, to see that it runs")
    return parser.parse_args().quick


def take_turns(contenders, rounds):
    """Each contender's seconds in each round, after one round to warm up."""
    times = {name: [] for name in contenders}
    for number in range(rounds + 1):
        # Whoever follows a heavy contender pays for it, so the order changes.
        names = list(contenders)
        for name in names[::-1] if number % 2 else names:
            gc.collect()
            start = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - start)
    return {name: seconds[1:] for name, seconds in times.items()}


def ratio_of(times, ours, theirs):
    return statistics.median(a / b for a, b in zip(times[ours], times[theirs], strict=True))


def verdict(value, limit):
    return f"{limit:.2f}" + ("" if value <= limit else " MISSED")


def report(label, value, limit=None):
    row(label, value, "" if limit is None else verdict(value, limit))


def row(*cells):
    texts = (f"{cell:.2f}" if isinstance(cell, float) else cell for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def table(*headings):
    print()
    row(*headings)
    print("|" + "---|" * len(headings))
