"""The `pickle_backend` fixture, its marker and its options.

It is loaded wherever anypickle is installed, so it must import and stay quiet under pytest 6.2.
"""

from __future__ import annotations

import contextlib
import re
import unittest
from collections.abc import Generator, Iterator
from typing import Any, NoReturn

import pytest

import anypickle
from anypickle import toolkit

from .._multiprocessing_internals import pass_to_children, stop_passing
from ._choosing import Candidate, candidates_for, check_run_options
from ._summary import label, write_table

_VARIABLE = "ANYPICKLE_BACKEND"
_CLASS_CANDIDATE = "_pickle_backend_candidate"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("anypickle")
    group.addoption(
        "--pickle-backend",
        action="append",
        default=[],
        metavar="NAME",
        help="use only this backend in the pickle_backend fixture (repeatable): an exact name, "
        "a chain such as pickle+dill, or options as in 'dill(recurse=False)'",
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
        "pickle_backends(*choices, requires=()): run under these backends, "
        "or those with these capabilities",
    )


def pytest_unconfigure() -> None:
    stop_passing(_VARIABLE)


def pytest_sessionstart(session: pytest.Session) -> None:
    # Not in pytest_configure: a conftest.py may register its backend there.
    check_run_options(session.config)


@pytest.hookimpl(tryfirst=True)  # so that the backend's name opens each id
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    node = metafunc.definition
    wants_it = "_pickle_backend_wanted" in metafunc.fixturenames or _runs_per_backend(node)
    if wants_it and not _is_parametrized_by_hand(node):
        candidates = candidates_for(node)
        ids = [candidate.name for candidate in candidates]
        metafunc.parametrize("_pickle_backend_in_force", candidates, ids=ids, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(obj: object) -> Generator[None, Any, Any]:
    """pytest cannot parametrize a `unittest.TestCase`, so collect it once per backend."""
    made = yield
    if not made or not (isinstance(obj, type) and issubclass(obj, unittest.TestCase)):
        return made
    return [twin for node in (made if isinstance(made, list) else [made]) for twin in _twins(node)]


def _twins(node: Any) -> Iterator[Any]:
    # A class's markers are read along with its `obj`.
    if not (isinstance(node, pytest.Class) and node.obj and _runs_per_backend(node)):
        yield node
        return
    # pytest selects by name, so a twin has the one by which the command line asks for it.
    arguments = [f"{argument}::" for argument in node.config.args]
    asked = {name for each in arguments for name in re.findall(r"(?<=::).*?(?=::)", each)}
    new_node: Any = super(pytest.Class, type(node)).from_parent  # an old Class's takes no nodeid
    for candidate in candidates_for(node):
        suffix = f"({candidate.name})"  # pytest keeps brackets for functions
        for name in sorted(asked & {node.name, node.name + suffix}) or [node.name]:
            twin = new_node(node.parent, name=node.name, nodeid=node.nodeid + suffix)
            twin.name = name if twin.obj else node.name  # which is looked up by the plain name
            setattr(twin, _CLASS_CANDIDATE, candidate)
            twin.extra_keyword_matches.add(candidate.name)
            yield twin


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    report = yield
    if candidate := _candidate_of(item):
        label(report, candidate.name)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, so that the table comes last
def pytest_terminal_summary(terminalreporter: Any) -> Generator[None, None, None]:
    yield
    write_table(terminalreporter)


def _candidate_of(item: pytest.Item) -> Candidate | None:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    of_class = getattr(item.getparent(pytest.Class), _CLASS_CANDIDATE, None)
    candidate: Candidate | None = parameters.get("_pickle_backend_in_force", of_class)
    return candidate


@pytest.fixture
def pickle_backend(
    request: pytest.FixtureRequest,
    _pickle_backend_wanted: None,
    _pickle_backend_in_force: anypickle.Backend | None,
) -> Iterator[anypickle.Backend]:
    """Runs the test once per backend, which is in force in its threads and child processes too."""
    if hasattr(request, "param"):
        with _in_force(Candidate.named(request.param)) as backend:
            yield backend
    elif _pickle_backend_in_force is None:
        _fail_unparametrized()
    else:
        yield _pickle_backend_in_force


@pytest.fixture
def _pickle_backend_wanted() -> None:
    """Tells our `pickle_backend` from a project's own fixture of that name."""


@pytest.fixture(autouse=True, scope="class")
def _pickle_backend_of_class(request: pytest.FixtureRequest) -> Iterator[None]:
    """For `setUpClass` and class fixtures, where all of the class's tests have one backend."""
    node = request.node
    candidates = [getattr(node, _CLASS_CANDIDATE)] if hasattr(node, _CLASS_CANDIDATE) else []
    if not candidates and isinstance(node, pytest.Class) and _runs_per_backend(node):
        candidates = candidates_for(node)
    with _in_force(candidates[0]) if len(candidates) == 1 else contextlib.nullcontext():
        yield


@pytest.fixture(autouse=True)
def _pickle_backend_in_force(request: pytest.FixtureRequest) -> Iterator[anypickle.Backend | None]:
    """Autouse, so that the backend is in force before the test's other fixtures are set up."""
    item = request.node
    candidate = _candidate_of(item)
    is_marked = item.get_closest_marker("pickle_backends")
    if candidate is None:
        if is_marked and not _is_parametrized_by_hand(item):
            _fail_unparametrized()
        yield None
        return
    # Markers on a pytest.param, or on a TestCase's method, were not yet known at collection.
    if is_marked and candidate.name not in (other.name for other in candidates_for(item)):
        pytest.skip(f"not marked for backend {candidate.name!r}")
    # By this marker hypothesis knows that a method will run on several instances.
    item.add_marker(pytest.mark.parametrize("pickle_backend", [candidate.name]))
    with _in_force(candidate) as backend:
        yield backend


def _fail_unparametrized() -> NoReturn:
    pytest.fail(
        "this test was not collected once per backend. Make pickle_backend an argument of the "
        "test or of one of its fixtures, or put @pytest.mark.pickle_backends on the function. "
        "For a unittest.TestCase, put it on the class.",
        pytrace=False,
    )


def _runs_per_backend(node: pytest.Item | pytest.Collector) -> bool:
    is_for_all = node.config.getoption("pickle_backend_all")
    return bool(is_for_all or node.get_closest_marker("pickle_backends"))


def _is_parametrized_by_hand(node: pytest.Item) -> bool:
    for mark in node.iter_markers("parametrize"):
        names = mark.args[0] if mark.args else mark.kwargs["argnames"]
        listed = names.replace(",", " ").split() if isinstance(names, str) else names
        if "pickle_backend" in listed:
            return True
    return False


@contextlib.contextmanager
def _in_force(candidate: Candidate) -> Iterator[anypickle.Backend]:
    backend = candidate.backend()
    with contextlib.ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv(_VARIABLE, toolkit.spelling_of(backend))
        pass_to_children(_VARIABLE)  # also after this test, which may start the forkserver
        stack.callback(anypickle.set_default_backend, anypickle.set_default_backend(backend))
        # A block only to beat an outer one: an event loop that outlives the test would copy it.
        if anypickle.current_backend() is not backend:
            stack.enter_context(anypickle.backend(backend))
        yield backend
