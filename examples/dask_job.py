"""A word count on a Dask cluster. Needs `pip install distributed`."""

import collections
import dataclasses

from distributed import Client, LocalCluster

from anypickle.workers import wrap_executor

PAGES = ["the cat sat on the mat", "the dog sat", "the end of the story"]


# The workers need not have this script: its definitions travel by value.
@dataclasses.dataclass
class Tally:
    words: collections.Counter


def count(page):
    return Tally(collections.Counter(page.split()))


if __name__ == "__main__":
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, wrap_executor(client.get_executor()) as pool:
        tallies = list(pool.map(count, PAGES))
    assert all(isinstance(tally, Tally) for tally in tallies)
    word, times = sum((tally.words for tally in tallies), collections.Counter()).most_common(1)[0]
    print(f"{word}: {times}")
