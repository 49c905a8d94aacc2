import pathlib
import random
import signal
import sys
import time

from anypickle.pipes import lines, source

pathlib.Path("numbers").write_text("".join(f"{n}\n" for n in range(200)))


def make():
    left, right = lines("numbers").map(int).filter(bool).shuffle(7, seed=1).fork(2)
    pairs = left.zip(right).flat_map(list).mux(source(range(300))).batch(3).unbatch()
    return pairs.concat(source(range(9))).flat_map(lambda n: iter([n])).groupby(bool, group_size=3)


def interrupt(*_):
    raise KeyboardInterrupt


start = time.perf_counter()
expected = list(make())
duration, generator, interrupts = time.perf_counter() - start, random.Random(0), 0
signal.signal(signal.SIGALRM, interrupt)
sys.unraisablehook = lambda _: None
for _ in range(60):
    pipe = make()
    items = iter(pipe)
    found = [next(items)]
    try:
        signal.setitimer(signal.ITIMER_REAL, generator.uniform(1e-6, min(duration / 2, 2e-3)))
        found.extend(items)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interrupts += 1
    resumed = make()
    resumed.load_state_dict(pipe.state_dict())
    assert found + list(resumed) == expected
assert interrupts
