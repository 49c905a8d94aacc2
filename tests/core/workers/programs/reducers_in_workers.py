import concurrent.futures
import struct

import anypickle
from anypickle.workers import ProcessPoolExecutor, task, wrap_executor
from tests.core.workers.pools import context
from tests.raising import raises
from tests.samples import Ordinary


class Handle:
    def __init__(self, name):
        self.name, self.waiting = name, (n for n in ())


def longer(layout, handle):
    return struct.Struct(layout.format + "i"), Handle(handle.name + "!")


def fail(layout):
    raise KeyError(layout)


def check(result):
    assert (result[0].size, type(result[1]), result[1].name) == (8, Handle, "a!")


if __name__ == "__main__":
    layout, handle, client = struct.Struct("i"), Handle("a"), Ordinary(token="secret")
    ours = {struct.Struct: lambda each: (struct.Struct, (each.format,))}
    ours[Handle] = lambda each: (Handle, (each.name,))
    bare = concurrent.futures.ProcessPoolExecutor(1, context)
    for pool in ProcessPoolExecutor(1, context), wrap_executor(bare):
        with pool:
            with anypickle.reducers(ours):
                check(pool.submit(longer, layout, handle).result(60))
                check(next(pool.map(longer, [layout], [handle], timeout=60)))
                assert pool.submit(fail, layout).exception(60).args[0].size == 4
            with raises(anypickle.DumpError, "result"):
                pool.submit(Handle, "a").result(60)

    # A pool writes a task on a thread of its own, after the blocks have ended.
    with anypickle.reducers(ours), anypickle.state_hook(lambda *_: {"token": None}, of=Ordinary):
        work = task(lambda: (longer(layout, handle), client.token))
    with context.Pool(1) as pool:
        result, token = pool.apply_async(work).get(60)
    check(result)
    assert token is None
