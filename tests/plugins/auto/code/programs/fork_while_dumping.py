import os
import signal
import sys
import threading
import time

import anypickle


def round_trip():
    class Local:
        size = 1

    anypickle.loads(anypickle.dumps([Local(), lambda: 1]))


def work():
    while True:
        round_trip()


sys.setswitchinterval(1e-4)
threading.Thread(target=work, daemon=True).start()
for _ in range(40):  # the first ones meet its imports, and the rest its locks
    time.sleep(0.003)
    if not (child := os.fork()):
        signal.alarm(20)
        round_trip()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
