"""Which backends a test runs under."""

from typing import NamedTuple

import pytest

import anypickle

_CAPABILITIES = {"objects", "functions", "classes", "buffers"}


class Candidate(NamedTuple):
    name: str
    #: Whether someone asked for it by name, which makes its absence an error.
    is_named: bool = False
    skip_reason: str | None = None

    def backend(self) -> anypickle.Backend:
        """The backend, or else the test ends as a skip or an error."""
        if self.skip_reason:
            pytest.skip(self.skip_reason)
        try:
            return anypickle.get_backend(self.name)
        except anypickle.BackendError as error:
            problem = str(error)
        if self.is_named:
            pytest.fail(problem, pytrace=False)
        pytest.skip(problem)


def check_run_options(config: pytest.Config) -> None:
    for name in _names_for_run(config):
        try:
            anypickle.get_backend(name)
        except anypickle.BackendError as error:
            source = "--pickle-backend" if config.getoption("pickle_backend") else "pickle_backends"
            raise pytest.UsageError(f"{source}: {error}") from error


def candidates_for(node: pytest.Item | pytest.Collector) -> list[Candidate]:
    """Each of the run's options and the node's markers narrows the choice further."""
    known: dict[str, anypickle.BackendInfo] = {}
    for info in anypickle.list_backends():
        known.setdefault(info.name, info)  # a name's working plugin is listed first
    named = _names_for_run(node.config) or None
    required: set[str] = set()
    for mark in node.iter_markers("pickle_backends"):
        names, requires = _read_marker(node, mark, set(known))
        required |= requires
        if names:
            named = names if named is None else named & names
    if named is None:
        required.add("objects")
    candidates = [
        Candidate(name, is_named=named is not None)
        for name in sorted(known if named is None else named)
        # What a broken plugin could do is unknown, and its failure should be seen.
        if known[name].state == "broken" or required <= known[name].capabilities
    ]
    return candidates or [Candidate("none", skip_reason="no backend of this run fits the test")]


def _names_for_run(config: pytest.Config) -> set[str]:
    values = config.getoption("pickle_backend") or config.getini("pickle_backends")
    return {name for value in values for name in value.replace(",", " ").split()}


def _read_marker(
    node: pytest.Item | pytest.Collector, mark: pytest.Mark, known: set[str]
) -> tuple[set[str], set[str]]:
    requires = mark.kwargs.get("requires") or ()
    required = {requires} if isinstance(requires, str) else set(requires)
    for what, given, allowed in (
        ("argument", mark.kwargs, {"requires"}),
        ("backend", mark.args, known),
        ("capability", required, _CAPABILITIES),
    ):
        for word in given:
            if not isinstance(word, str) or word not in allowed:
                pytest.fail(
                    f"{node.nodeid}: unknown {what} {word!r} in @pytest.mark.pickle_backends. "
                    f"Known: {', '.join(sorted(allowed))}.",
                    pytrace=False,
                )
    return set(mark.args), required
