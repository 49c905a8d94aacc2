import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import anypickle
from tests.samples import Holder

assert sys.flags.thread_inherit_context


def in_force():
    loaded, number = anypickle.loads(anypickle.dumps([Holder(by=None), 1j]))
    return anypickle.current_backend().name, loaded.by, number


hook = anypickle.state_hook(lambda *_: {"by": "hook"})
with ThreadPoolExecutor(1) as pool, anypickle.backend("auto", main="name"):
    with anypickle.backend("pickle"), hook, anypickle.reducers({complex: lambda _: (int, ())}):
        assert pool.submit(in_force).result(60) == ("pickle", "hook", 0)
    assert pool.submit(in_force).result(60) == in_force() == ("auto", None, 1j)


async def name_later():
    await asyncio.sleep(0)
    return anypickle.current_backend().name


async def main():
    with anypickle.backend("pickle"):
        task = asyncio.create_task(name_later())
    assert (await task, await name_later()) == ("pickle", "auto")


asyncio.run(main())
