"""The `pickle_backend` fixture, its marker and its options."""

import contextlib
import unittest
from collections.abc import Generator, Iterator
from typing import Any

import pytest

import anypickle

from ._choosing import Candidate, candidates_for, check_run_options

_FIXTURE = "pickle_backend"
_VARIABLE = "ANYPICKLE_BACKEND"
_CLASS_CANDIDATE = pytest.StashKey[Candidate]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("anypickle")
    group.addoption(
        "--pickle-backend",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this backend in the pickle_backend fixture (exact name, repeatable)",
    )
    group.addoption(
        "--pickle-backend-all",
        action="store_true",
        help="run every test under each backend, whether it uses the fixture or not",
    )
    parser.addini(
        "pickle_backends", "backends to use unless --pickle-backend is given", type="args"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "pickle_backends(*names, requires=()): run under these backends, "
        "or those with these capabilities",
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    # Not in pytest_configure: a conftest.py may register its backend there.
    check_run_options(session.config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE in metafunc.fixturenames:
        if _is_parametrized_by_hand(metafunc.definition):
            return
        fixture = _FIXTURE
    elif _runs_per_backend(metafunc.definition):
        fixture = "_pickle_backend_first"
    else:
        return
    candidates = candidates_for(metafunc.definition)
    metafunc.parametrize(fixture, candidates, ids=[c.name for c in candidates], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> Generator[None, Any, Any]:
    """pytest cannot parametrize a `unittest.TestCase`, so collect it once per backend."""
    node = yield
    is_case = isinstance(obj, type) and issubclass(obj, unittest.TestCase)
    if not (is_case and isinstance(node, pytest.Class) and node.obj and _runs_per_backend(node)):
        return node
    twins = []
    for candidate in candidates_for(node):
        twin = type(node).from_parent(collector, name=f"{name}[{candidate.name}]")
        twin.obj = obj
        twin.own_markers += node.own_markers
        twin.keywords.update({mark.name: mark for mark in node.own_markers})
        twin.stash[_CLASS_CANDIDATE] = candidate
        twins.append(twin)
    return twins


@pytest.fixture
def pickle_backend(request: pytest.FixtureRequest) -> Iterator[anypickle.Backend]:
    """Runs the test once per backend, which is in force in its threads and child processes too."""
    candidate = _candidate_of(request)
    if candidate is None:
        pytest.fail(
            "pickle_backend must be an argument of the test or of one of its fixtures. "
            "On a unittest.TestCase, mark the class with @pytest.mark.pickle_backends.",
            pytrace=False,
        )
    with _in_force(candidate) as backend:
        yield backend


@pytest.fixture(autouse=True)
def _pickle_backend_first(request: pytest.FixtureRequest) -> Iterator[None]:
    """Puts the backend in force before the test's other fixtures are set up."""
    with contextlib.ExitStack() as stack:
        if _FIXTURE in request.fixturenames:
            request.getfixturevalue(_FIXTURE)
        elif candidate := _candidate_of(request):
            stack.enter_context(_in_force(candidate))
        yield


def _runs_per_backend(node: pytest.Item | pytest.Collector) -> bool:
    return bool(
        node.config.getoption("pickle_backend_all") or node.get_closest_marker("pickle_backends")
    )


def _is_parametrized_by_hand(node: pytest.Item) -> bool:
    for mark in node.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        if _FIXTURE in (names.replace(",", " ").split() if isinstance(names, str) else names):
            return True
    return False


def _candidate_of(request: pytest.FixtureRequest) -> Candidate | None:
    if hasattr(request, "param"):
        param = request.param
        return param if isinstance(param, Candidate) else Candidate(param, is_named=True)
    owner = request.node.getparent(pytest.Class)
    return owner.stash.get(_CLASS_CANDIDATE, None) if owner else None


@contextlib.contextmanager
def _in_force(candidate: Candidate) -> Iterator[anypickle.Backend]:
    backend = candidate.backend()
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(_VARIABLE, backend.name)
        stack.callback(anypickle.set_default_backend, anypickle.set_default_backend(backend))
        # A block only to beat an outer one: an event loop that outlives the test would copy it.
        if anypickle.current_backend() is not backend:
            stack.enter_context(anypickle.backend(backend))
        yield backend
