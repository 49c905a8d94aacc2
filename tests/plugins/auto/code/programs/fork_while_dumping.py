import faulthandler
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


# A child that hangs or crashes says where.
faulthandler.enable()
faulthandler.register(signal.SIGALRM, chain=True)
sys.setswitchinterval(1e-4)
threading.Thread(target=work, daemon=True).start()
for number in range(40):  # the first ones meet its imports, and the rest its locks
    time.sleep(0.003)
    if not (child := os.fork()):
        signal.alarm(20)
        round_trip()
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code == 0, f"child {number} ended with {code}"
os._exit(0)
