import types

import library

from tests.core.workers.pools import context, new_pool

counter, config = context.Value("i"), types.SimpleNamespace(rate=1)


def set_up(shared):
    global counter
    counter, library.model = shared, "loaded"
    import logging.config

    logging.config.dictConfig({"version": 1})


def count():
    counter.value += config.rate
    return library.model


with new_pool(initializer=set_up, initargs=(counter,)) as pool:
    for config.rate in 1, 10:
        assert pool.submit(count).result(60) == "loaded"
assert counter.value == 11
