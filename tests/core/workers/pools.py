"""For the programs that the fixtures `notebook` and `script` run, under one start method."""

import multiprocessing
import os

from anypickle.workers import ProcessPoolExecutor

context = multiprocessing.get_context(os.environ["START_METHOD"])


def new_pool(workers=1, **options):
    return ProcessPoolExecutor(workers, context, **options)


def loader_of(data, **options):
    from anypickle.workers.torch import DataLoader

    options = {"num_workers": 2, "timeout": 90, **options}
    return DataLoader(data, multiprocessing_context=context, **options)
