import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anypickle

scans, barrier = [], threading.Barrier(8, timeout=30)


class Watcher:
    def find_spec(self, *args):
        return None

    def find_distributions(self, context):
        return scans.append(1) or []


sys.meta_path.append(Watcher())


def get(_):
    barrier.wait()
    return anypickle.get_backend("slow")


with ThreadPoolExecutor(8) as pool:
    assert len(set(pool.map(get, range(8)))) == 1
anypickle.available_backends()
assert scans == sys.modules["acme"].calls == [1]
