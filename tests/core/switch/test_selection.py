import asyncio
import inspect
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import anypickle
import anypickle.toolkit
from anypickle import backend, current_backend
from tests.samples import Json, SeesBackend
from tests.support import needs, program


def name():
    return current_backend().name


def name_in_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(name).result(timeout=30)


@pytest.fixture(autouse=True)
def reset_default():
    yield
    anypickle.set_default_backend(None)


def test_resolution_order(monkeypatch):
    assert name() == "auto"
    monkeypatch.setenv("ANYPICKLE_BACKEND", "pickle,auto")
    assert name() == name_in_thread() == "pickle,auto"
    assert anypickle.set_default_backend(Json()) is None
    assert name() == name_in_thread() == "json"
    with backend("pickle"):
        assert anypickle.describe(anypickle.dumps(1)).backend == "pickle"
        assert anypickle.describe(anypickle.dumps(1, backend="auto")).backend == "auto"
    assert anypickle.set_default_backend(None).name == "json"
    assert name() == "pickle,auto"


def test_blocks_nest_and_are_restored_on_exceptions():
    with backend("pickle") as outer:
        assert outer is current_backend()
        with pytest.raises(KeyError), backend(Json()):
            raise KeyError(name())
        assert name() == "pickle"
    assert name() == "auto"


def test_one_block_object_can_be_nested_and_shared_between_threads():
    block, barrier = backend("pickle"), threading.Barrier(2, timeout=30)

    def work(_):
        with block:
            with backend(Json()), block:
                barrier.wait()
            inside = name()
        return inside, name()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, range(2))) == [("pickle", "auto")] * 2


@pytest.mark.skipif(getattr(sys.flags, "thread_inherit_context", 0), reason="threads inherit here")
def test_a_block_is_private_to_its_thread():
    with backend("pickle"):
        assert name_in_thread() == "auto"


def test_a_block_is_private_to_its_task():
    async def work(choice, barrier):
        with backend(choice):
            await barrier.wait()
            return name()

    async def main():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(work("pickle", barrier), work(Json(), barrier))

    assert asyncio.run(main()) == ["pickle", "json"]


def test_blocks_may_end_out_of_order():
    def suspended():
        with backend(Json()):
            yield

    generator = suspended()
    with backend("pickle"):
        next(generator)
    generator.close()
    assert name() == "auto"


def test_decorates_functions():
    @backend("pickle")
    def plain(depth):
        """Text."""
        return plain(depth - 1) if depth else name()

    @backend("pickle")
    async def later():
        await asyncio.sleep(0)
        return name()

    assert (plain(2), asyncio.run(later()), name()) == ("pickle", "pickle", "auto")
    assert plain.__doc__ == "Text."
    assert inspect.iscoroutinefunction(later)


def test_a_decorated_generator_keeps_its_backends_to_itself():
    @backend("pickle")
    def names():
        sent = yield name()
        with backend(Json()):
            try:
                yield sent
            except KeyError:
                yield name()
        return name()

    generator = names()
    assert (next(generator), name()) == ("pickle", "auto")
    assert (generator.send("sent"), name()) == ("sent", "auto")
    assert generator.throw(KeyError()) == "json"
    with pytest.raises(StopIteration, match="pickle"):
        next(generator)


def test_a_decorated_async_generator_keeps_its_backend_to_itself():
    closed_under = []

    @backend("pickle")
    async def names():
        try:
            await asyncio.sleep(0)
            yield name()
        finally:
            closed_under.append(name())

    async def main():
        abandoned = names()
        await anext(abandoned)
        await abandoned.aclose()
        return [(inside, name()) async for inside in names()]

    assert asyncio.run(main()) == [("pickle", "auto")]
    assert closed_under == ["pickle", "pickle"]


def test_a_class_cannot_be_decorated():
    with pytest.raises(TypeError, match="only a function"):
        backend("pickle")(Json)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", "auto"), ("  ", "auto"), (" PICKLE ", "pickle"), ("Pickle , AUTO,", "pickle,auto")],
)
def test_the_variable_ignores_case_and_spaces(monkeypatch, text, expected):
    monkeypatch.setenv("ANYPICKLE_BACKEND", text)
    assert name() == expected


def test_a_wrong_variable_is_named(monkeypatch):
    monkeypatch.setenv("ANYPICKLE_BACKEND", "dil")
    with pytest.raises(anypickle.UnknownBackendError, match=r"ANYPICKLE_BACKEND='dil'.*'dill'"):
        anypickle.dumps(1)


def test_the_variable_is_read_from_a_replaced_environ(monkeypatch):
    monkeypatch.setattr("os.environ", {"ANYPICKLE_BACKEND": "pickle"})
    assert name() == "pickle"


def test_an_unknown_name_lists_the_known_and_suggests_the_nearest():
    with pytest.raises(anypickle.UnknownBackendError) as caught:
        backend("pickle", "cloudpikle")
    assert "Did you mean 'cloudpickle'?" in str(caught.value)
    assert "auto, cloudpickle, dill, pickle" in str(caught.value)


def test_a_failed_default_leaves_the_old_one():
    anypickle.set_default_backend("pickle")
    with pytest.raises(anypickle.UnknownBackendError):
        anypickle.set_default_backend("nope")
    assert name() == "pickle"


@pytest.mark.parametrize(
    ("choices", "options", "error", "text"),
    [
        (["pickle"], {"fast": 1}, anypickle.BackendError, "no option 'fast'. It takes none"),
        (["pickle", "auto"], {"x": 1}, anypickle.BackendError, "chain takes no options"),
        ([Json()], {"indent": 1}, anypickle.BackendError, "already configured"),
        ([anypickle.Backend()], {}, anypickle.BackendError, "name must be"),
        ([""], {}, anypickle.UnknownBackendError, "unknown backend ''"),
        ([], {}, TypeError, "at least one"),
        ([pickle], {}, TypeError, "a name or a Backend instance"),
        ([Json], {}, TypeError, "a name or a Backend instance"),
    ],
)
def test_mistakes_fail_at_the_with(choices, options, error, text):
    with pytest.raises(error, match=text):
        backend(*choices, **options)


@needs("dill")
def test_a_wrong_option_suggests_the_nearest():
    with pytest.raises(anypickle.BackendError, match="Did you mean 'recurse'"):
        backend("dill", recursive=False)
    with pytest.raises(anypickle.BackendError, match="recurse must be True or False"):
        backend("dill", recurse="no")


def test_the_backend_argument_is_in_force_during_the_dump():
    assert anypickle.loads(anypickle.dumps(SeesBackend(), backend="pickle")) == "pickle"


def test_a_configured_backend_survives_pickling():
    copy = pickle.loads(pickle.dumps(anypickle.get_backend(Json(indent=3))))
    assert (copy.indent, repr(copy)) == (3, "<backend 'json' indent=3>")


def test_the_reason_for_the_choice(monkeypatch):
    from anypickle._switch.selection import why_in_force

    assert why_in_force() == "the default"
    monkeypatch.setenv("ANYPICKLE_BACKEND", "pickle")
    assert why_in_force() == "ANYPICKLE_BACKEND='pickle'"
    previous = anypickle.set_default_backend("auto")
    try:
        assert why_in_force() == "set_default_backend"
        with anypickle.backend("pickle"):
            assert "block" in why_in_force()
    finally:
        anypickle.set_default_backend(previous)


def test_only_the_innermost_attempt_of_a_plain_pickler_counts_as_the_backend_writing():
    from anypickle._backends.in_force import AttemptScope, backend_is_writing

    plain, auto = map(anypickle.get_backend, ("pickle", "auto"))
    assert not backend_is_writing()
    with AttemptScope(auto):
        assert not backend_is_writing()  # its pickler never calls __reduce_ex__ of a Serializable
        with AttemptScope(plain):
            assert backend_is_writing()
            with anypickle.backend(plain):
                assert not backend_is_writing()


def test_an_interrupt_leaves_no_backend_and_no_allow_list_in_force(site):
    site.run(program("interrupted_at_every_call"))


@pytest.mark.skipif(sys.version_info < (3, 14), reason="threads inherit no context")
def test_where_threads_inherit_the_context_a_block_still_ends(site):
    site.run(program("inherited_context"), env={"PYTHON_THREAD_INHERIT_CONTEXT": "1"})


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("auto(main='value')", "auto(main='value')"),
        (" pickle , auto( source_lines = False, main=name )", None),
        ("auto()", "auto"),
    ],
)
def test_options_as_text(monkeypatch, text, spelling):
    spelling = spelling or "pickle,auto(main='name',source_lines=False)"
    monkeypatch.setenv("ANYPICKLE_BACKEND", text)
    for chosen in anypickle.get_backend(text), anypickle.current_backend():
        assert anypickle.toolkit.spelling_of(chosen) == spelling


@pytest.mark.parametrize(
    "text", ["auto(", "auto('value')", "auto(main=print(1))", "auto(**{})", "(auto)", "auto()()x"]
)
def test_text_is_never_run(text, capsys):
    with pytest.raises(anypickle.BackendError):
        anypickle.get_backend(text)
    assert capsys.readouterr().out == ""
