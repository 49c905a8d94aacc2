"""A secret that a hook strips must leave a process in none of the ways that anypickle offers.

It runs as a script and as a notebook. Pools are made before the hooks, and outlive them.
"""

import concurrent.futures
import contextlib
import dataclasses
import io
import threading

import anypickle
from anypickle import checkpoint, pipes, workers
from tests.core.workers.pools import context as standard

SECRET = "hunter2"


@dataclasses.dataclass
class Client(anypickle.Serializable):
    token: str | None = SECRET
    times_hooked: int = 0


@dataclasses.dataclass
class Plain:
    token: str | None = SECRET
    times_hooked: int = 0


def strip(obj, fields):
    if isinstance(obj, Client | Plain):
        return {"token": None, "times_hooked": fields["times_hooked"] + 1}
    return None


def make(_=None):
    return [Client(), Plain()]


def facts(objects):
    return [(each.token, each.times_hooked) for each in objects]


def dump_inside(_=None):
    return facts(anypickle.loads(anypickle.dumps(make())))


def dump_in_a_thread(_=None):
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        return threads.submit(dump_inside).result(60)


def fail(_=None):
    raise ValueError(make())


def put_everywhere(queue, simple, end):
    for put in queue.put, simple.put, end.send:
        put(make())


def through_calls(call):
    """`call(function, argument)` runs a function in a worker."""
    yield facts(call(make, None))
    yield call(dump_inside, None)
    try:
        call(fail, None)
    except ValueError as error:
        yield facts(error.args[0])


def through_the_engines(executor, pool, bare, is_global):
    calls = {
        "submit": lambda *call: executor.submit(*call).result(60),
        "map": lambda function, item: next(executor.map(function, [item], timeout=60)),
        "apply": lambda function, item: pool.apply_async(function, [item]).get(60),
        "imap": lambda function, item: pool.imap(function, [item]).next(60),
        "wrapped": lambda *call: workers.wrap_executor(bare).submit(*call).result(60),
    }
    for name, call in calls.items():
        yield from ((name, each) for each in (*through_calls(call), call(facts, make())))
    task = through_calls(lambda f, item: bare.submit(workers.task(f), item).result(60))
    yield from (("task", each) for each in task)
    if is_global:
        yield "a task's thread", calls["submit"](dump_in_a_thread, None)
    queue, simple, (ours, theirs) = context.Queue(), context.SimpleQueue(), context.Pipe()
    (process := context.Process(target=put_everywhere, args=(queue, simple, theirs))).start()
    yield "queue", facts(queue.get(timeout=60))
    process.join(60)
    assert process.exitcode == 0
    yield from (("simple queue", facts(simple.get())), ("pipe", facts(ours.recv())))


def through_bytes():
    yield "dumps", dump_inside()
    for name, write in {
        "dump": anypickle.dump,
        "Pickler": lambda obj, file: anypickle.Pickler(file).dump(obj),
        "checkpoint": checkpoint.save,
    }.items():
        write(make(), file := io.BytesIO())
        yield name, facts(checkpoint.load(io.BytesIO(file.getvalue())))
    messages = anypickle.serializer(codecs=[anypickle.codecs.signed(bytes(16))])
    yield "codecs", facts(messages.loads(messages.dumps(make())))
    yield "pipes", facts(anypickle.loads(anypickle.dumps(pipes.source(make()))))
    checkpoint.save(None, file := io.BytesIO(), metadata={"nested": make()})
    stored = checkpoint.read_metadata(io.BytesIO(file.getvalue()))["nested"]
    yield "metadata", [tuple(each.values()) for each in stored]


@contextlib.contextmanager
def global_hook(*arguments, **options):
    anypickle.set_global_state_hook(*arguments, **options)
    yield
    anypickle.set_global_state_hook(None)


if __name__ == "__main__":
    context = workers.get_context(standard.get_start_method())
    with contextlib.ExitStack() as stack:
        with anypickle.state_hook(lambda *_: {"token": "from an ended block"}, of=Plain):
            executor = stack.enter_context(workers.ProcessPoolExecutor(1, standard))
            pool = stack.enter_context(context.Pool(1))
            executor.submit(int).result(60)
        bare = stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, standard))
        bare.submit(int).result(60)
        for put_in_force in anypickle.state_hook, global_hook:
            with put_in_force(strip, fields=True, of=(Client, Plain)):
                engines = through_the_engines(executor, pool, bare, put_in_force is global_hook)
                found = [*engines, *through_bytes()]
            assert len(found) >= 33
            assert [each for each in found if each[1] != [(None, 1)] * 2] == []
        assert facts(executor.submit(make).result(60)) == [(SECRET, 0)] * 2
        lock = threading.Lock()
        with anypickle.state_hook(lambda *_, held=lock: None):
            for submit in executor.submit, pool.apply_async, workers.task:
                try:
                    submit(int)
                except anypickle.DumpError as error:
                    assert "state hook in force cannot go" in str(error), error
                else:
                    raise AssertionError(submit)
