import pathlib
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import anypickle

barrier = threading.Barrier(4, timeout=60)
sys.setswitchinterval(1e-5)


def load(data):
    barrier.wait()
    wide, red = anypickle.loads(data)
    return all(wide.m199 + wide.m0 == 199 and type(red).RED is red for _ in range(200))


with ThreadPoolExecutor(4) as pool:
    for data in pickle.loads(pathlib.Path("payloads").read_bytes())[1]:
        assert all(pool.map(load, [data] * 4, timeout=60))
