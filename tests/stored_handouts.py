"""What anypickle hands out and a user may store: scopes, errors, reports, tasks, methods.

Each maker uses only public names. Commit 627dd07 wrote tests/stored/format1/handouts with
`write_missing`, when these objects still named private modules.
"""

import concurrent.futures
import contextlib
import io
import marshal
import pathlib
import pickle
import tempfile
import threading

import anypickle
from anypickle import checkpoint, pipes, testing, toolkit, workers
from tests.stored_samples import VERSION, parity


class Marshal(anypickle.Backend):
    name = "stored-marshal"

    def dumps(self, obj):
        return marshal.dumps(obj)

    def loads(self, data):
        return marshal.loads(data)


class Summing:
    def __init__(self, numbers):
        self.numbers = numbers

    def __call__(self):
        return int(self.numbers.sum())


def drop_state(obj, state):
    return {}


def error_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Exception as error:
        error.__cause__ = error.__context__ = None
        return error
    raise AssertionError(f"{function} did not fail")


def scopes():
    chain = anypickle.get_backend("pickle,auto")
    return anypickle.backend("pickle"), anypickle.state_hook(drop_state), chain


def errors():
    unknown = anypickle.dumps(1, backend=Marshal())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        pathlib.Path("foreign").write_bytes(b"%PDF")
        pathlib.Path("unknown").write_bytes(b"\xfe\1\2")
        of_files = [error_of(checkpoint.load, name) for name in ("foreign", "unknown")]
    return [
        error_of(anypickle.loads, b""),
        error_of(anypickle.loads, unknown),
        *of_files,
        error_of(checkpoint.jsonable, b""),
        error_of(pipes.source([]).load_state_dict, {}),
        error_of(pipes.source, iter([])),
        error_of(list, pipes.source(range(9)).fork(2, buffer_size=1)[0]),
        error_of(testing.assert_roundtrip, threading.Lock(), backend="pickle"),
        error_of(testing.assert_roundtrip, 1, lambda copy: False),
    ]


def remote_error():
    with workers.wrap_executor(concurrent.futures.ThreadPoolExecutor(1)) as pool:
        return pool.submit(int, "x").exception(60).__cause__


def functions():
    modules = anypickle, checkpoint, pipes, testing, toolkit, workers
    return {
        f"{module.__name__}:{name}": getattr(module, name)
        for module in modules
        for name in module.__all__
        if name != "hookimpl"
    }


def methods():
    return {
        "anypickle:Backend.dumps": anypickle.Backend.dumps,
        "anypickle:PicklerBackend.encode": anypickle.PicklerBackend.encode,
        "anypickle.checkpoint:Checkpoints.save": checkpoint.Checkpoints.save,
        "anypickle.pipes:Pipe.map": pipes.Pipe.map,
        "anypickle.workers:ProcessPoolExecutor.submit": workers.ProcessPoolExecutor.submit,
    }


def reports():
    graph = pipes.traverse(pipes.source([1]).batch(1))
    with_problem = anypickle.explain([1, io.BytesIO()], backend=Marshal())
    return anypickle.explain(1), with_problem, graph


def task_with_a_large_array():
    import numpy

    return workers.task(Summing(numpy.ones(1 << 16, "u1")))


def decorated():
    @anypickle.backend("pickle")
    def names():
        yield anypickle.current_backend().name

    return names


def bound_methods():
    pipe = pipes.source(range(4)).map(parity).batch(2)
    return pipe.__iter__, pipe.state_dict, pipe.unbatch, anypickle.get_backend("pickle,auto").dumps


def dataset():
    from anypickle.pipes.torch import as_dataset

    return as_dataset(pipes.source(range(4)))


def write_missing(with_torch):
    """In the present folder."""
    plain = [scopes, errors, remote_error, functions, methods, reports, task_with_a_large_array]
    files = {f"{make.__name__}.pickle": pickle.dumps(make()) for make in plain}
    files[f"decorated-{VERSION}.payload"] = anypickle.dumps(decorated(), backend="auto")
    files[f"bound_methods-{VERSION}.payload"] = anypickle.dumps(
        bound_methods(), backend="cloudpickle"
    )
    if with_torch:
        files["dataset.pickle"] = pickle.dumps(dataset())
    for name, data in files.items():
        if not pathlib.Path(name).exists():
            pathlib.Path(name).write_bytes(data)
