"""Payloads between this interpreter and a real one of another version."""

import ast
import os
import platform

import pytest

import anypickle
from tests.interpreters import other_pythons
from tests.support import Site, needs, pip, program

pytestmark = needs("cloudpickle", "dill")

WRITE = """
    import datetime, pickle, platform, anypickle
    from tests.samples import Holder
    payloads = {}
    for name in "auto", "cloudpickle", "dill":
        with anypickle.backend(name):
            payloads[name] = (
                anypickle.dumps(Holder(when=datetime.date(2020, 1, 2))),
                anypickle.dumps([lambda: 1]),
                pickle.dumps(Holder(function=lambda: 1)),
            )
    open("payloads", "wb").write(pickle.dumps((platform.python_version(), payloads)))
"""
READ = """
    import pickle, platform, anypickle
    writer, payloads = pickle.load(open("payloads", "rb"))
    assert len(payloads) == 3 and writer != platform.python_version()
    for data, code, carried in payloads.values():
        assert anypickle.loads(data).when.year == 2020
        with raises(anypickle.IncompatiblePayloadError, writer, platform.python_version()):
            anypickle.loads(code)
        with raises(anypickle.IncompatiblePayloadError, writer):
            pickle.loads(carried)
        with raises(anypickle.IncompatiblePayloadError, writer, platform.python_version()):
            pickle.loads(code)
"""


@pytest.fixture(scope="module")
def other(wheel, tmp_path_factory):
    """The options of `Site.run` for the newest other Python, with the project installed."""
    found = other_pythons()
    if not found:
        pytest.skip(f"no supported Python but {platform.python_version()} was found")
    executable, target = found[max(found)], tmp_path_factory.mktemp("other-python")
    try:
        # Not with --python, as this pip may be too old to run on that one.
        for_it = "--python-version", max(found), "--only-binary=:all:"
        pip("install", *for_it, "--target", target, f"{wheel}[dill]")
    except AssertionError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"cannot install into {executable}: {str(error)[-200:]}")
    return {"executable": executable, "path": [target]}


@pytest.mark.parametrize("way", ["dumps", "checkpoint", "task"])
def test_source_crosses_versions_in_both_directions(other, tmp_path, way):
    site = Site(tmp_path)
    site.write("cell", program("portable_definitions"))
    for writer, reader in ({}, other), (other, {}):
        site.run(program("send_probes"), env={"WAY": way}, **writer)
        received = site.run(program("receive_probes"), env={"WAY": way}, **reader)
        assert received == site.run(program("send_probes"), env={"WAY": "print"}, **reader)


def test_a_workers_result_and_reducers_cross_versions(other, tmp_path):
    site = Site(tmp_path)
    site.run_script("""
        import fractions, pickle, anypickle, anypickle.workers
        halves = anypickle.reducers({fractions.Fraction: lambda each: (float, (float(each),))})
        with anypickle.backend("auto", code="source"), halves:
            job = anypickle.workers.task(lambda n: anypickle.dumps((lambda: n, Fraction(1, 2))))
        Fraction = fractions.Fraction
        open("job", "wb").write(pickle.dumps(job))
    """)
    site.run(
        "import pickle; print(pickle.load(open('job', 'rb'))(3), file=open('out', 'w'))", **other
    )
    function, half = anypickle.loads(ast.literal_eval((tmp_path / "out").read_text()))
    assert (function(), repr(half)) == (3, "0.5")


def test_data_crosses_versions_and_bytecode_is_refused(other, tmp_path):
    site = Site(tmp_path)
    for writer, reader in ({}, other), (other, {}):
        site.run(WRITE, **writer)
        site.run(READ, **reader)


@pytest.mark.parametrize("backend", ["auto", "cloudpickle", "dill"])
def test_a_picklers_bytecode_is_refused_whoever_reads_it(other, tmp_path, backend):
    site = Site(tmp_path)
    site.run(f"""
        import anypickle
        with open("stream", "wb") as file:
            pickler = anypickle.Pickler(file, 2, backend={backend!r})
            pickler.dump(["data"])
            pickler.dump(lambda: 1)
    """)
    code = f"""
        import pickle, anypickle
        for module in pickle, anypickle:
            unpickler = module.Unpickler(open("stream", "rb"))
            assert unpickler.load() == ["data"]
            with raises(anypickle.IncompatiblePayloadError, {platform.python_version()!r}):
                unpickler.load()
    """
    site.run(code, **other)
