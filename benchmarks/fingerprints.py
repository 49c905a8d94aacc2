"""The time of anypickle.fingerprint, beside dask.base.tokenize and joblib.hash."""

import dask.base
import joblib
import numpy
from timing import is_quick, ratio_of, row, table, take_turns, verdict

import anypickle

HASHERS = {"ours": anypickle.fingerprint, "dask": dask.base.tokenize, "joblib": joblib.hash}


def scaler(factor, offsets):
    return lambda x: x * factor + sum(offsets)


def takes(hasher, obj):
    try:
        hasher(obj)
    except Exception:
        return False
    return True


def main():
    quick = is_quick(__doc__)
    records = [
        {"id": n, "name": f"row {n}", "score": n / 7, "tags": ["a", "b"]} for n in range(20_000)
    ]
    workloads = {
        "a three-key dict": ({"step": 1, "rate": 0.1, "name": "run"}, 2000),
        "20,000 dict records": (records, 1),
        "a closure": (scaler(2, [1, 2]), 500),
        "a 64 MB array": (numpy.random.default_rng(0).random(8_000_000), 2),
    }
    table("Key of", "x `dask.base.tokenize`", "x `joblib.hash`", "Target, to the faster")
    for name, (obj, repeats) in workloads.items():
        calls = range(1 if quick else repeats)
        contenders = {
            who: lambda hasher=hasher, obj=obj, calls=calls: [hasher(obj) for _ in calls]
            for who, hasher in HASHERS.items()
            if takes(hasher, obj)
        }
        times = take_turns(contenders, 1 if quick else 9)
        ratios = {who: ratio_of(times, "ours", who) for who in contenders if who != "ours"}
        row(name, ratios["dask"], ratios.get("joblib", "fails"), verdict(max(ratios.values()), 1.0))


if __name__ == "__main__":
    main()
