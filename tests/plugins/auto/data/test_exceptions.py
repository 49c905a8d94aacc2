import json
import threading

import pytest

import anypickle
from tests.samples import QuotaError
from tests.support import check_loaded, check_roundtrip, program


def chained(cause, context=None):
    error = ValueError("outer")
    error.__cause__, error.__context__ = cause, context
    error.__suppress_context__ = context in (None, cause)
    return error


def test_own_constructors(travels):
    travels(
        program("exceptions_with_constructors"),
        """
        prefixed, keywords, missing, stop, frozen, restores = x
        assert (str(prefixed), keywords.key, stop.value, frozen.code) == ("failed: a", 1, 5, 3)
        assert (str(missing), missing.errno) == ("[Errno 2] gone: 'f'", 2)
        assert abs(restores.total) == 3 and restores.args == (1, 2)
        """,
    )


def test_groups(travels):
    travels(
        """
        class Failures(ExceptionGroup):
            def __new__(cls, errors, code):
                self = super().__new__(cls, f"code {code}", errors)
                self.code = code
                return self
            def __init__(self, errors, code): super().__init__(f"code {code}", errors)
        leaf = KeyError(1)
        leaf.__cause__ = OSError()
        leaf.add_note("noted")
        x = ExceptionGroup("all", [Failures([leaf], 7)])
        """,
        """
        (inner,) = x.exceptions
        (leaf,) = inner.exceptions
        assert (inner.code, inner.message, leaf.__notes__) == (7, "code 7", ["noted"])
        assert isinstance(leaf.__cause__, OSError)
        """,
    )


def test_links_keep_identity_and_load_with_the_standard_library_alone():
    inner = QuotaError(5, 3)
    outer = chained(inner, inner)
    inner.__context__ = outer
    code = """
        outer, inner = x
        assert outer.__cause__ is outer.__context__ is inner and inner.__context__ is outer
        assert (outer.__suppress_context__, inner.__suppress_context__) == (True, False)
        assert str(inner) == "5/3" and vars(outer) == {}
    """
    data = anypickle.dumps([outer, inner])
    assert b"anypickle_plugins" not in data
    check_loaded(data, code, loader="pickle")


class InheritsReduce(json.JSONDecodeError):
    def __init__(self):
        super().__init__("text", "", 0)


class HasWrongReduce(QuotaError):
    def __reduce__(self):
        return HasWrongReduce, ()


@pytest.mark.parametrize("cause", [KeyError(threading.Lock()), HasWrongReduce(1, 2)], ids=type)
def test_a_cause_that_cannot_travel_is_dropped_with_a_note(cause):
    error = chained(cause, cause)
    error.add_note("earlier")
    code = f"""
        assert x.__cause__ is x.__context__ is None
        earlier, note = x.__notes__
        assert earlier == "earlier"
        assert "cause, {type(cause).__name__}" in note and "dropped" in note
    """
    check_roundtrip(error, code)
    assert error.__notes__ == ["earlier"]


def test_only_the_link_that_cannot_travel_is_dropped():
    error = chained(chained(KeyError(threading.Lock())))
    check_roundtrip(error, "assert 'cause' in x.__cause__.__notes__[0] and not vars(x)")


def test_a_very_long_chain_is_whole():
    error = None
    for _ in range(3000):
        error = chained(error)
    code = """
        for _ in range(2999): x = x.__cause__
        assert x.__cause__ is None and not vars(x)
    """
    check_roundtrip(error, code)


def test_an_own_reduce_is_respected_and_completed():
    error = json.JSONDecodeError("text", "abc", 1)
    error.__cause__, error.dropped = InheritsReduce(), threading.Lock()
    error.add_note("noted")
    code = """
        assert (x.pos, x.__notes__, x.__cause__.msg) == (1, ["noted"], "text")
        assert not hasattr(x, "dropped")
    """
    check_roundtrip(error, code)


def test_a_member_whose_context_is_its_group():
    group = ExceptionGroup("all", [KeyError(1), KeyError(2)])
    for member in group.exceptions:
        member.__context__ = group
    check_roundtrip(group, "assert [member.__context__ for member in x.exceptions] == [x, x]")


def test_properties_and_what_only_the_constructor_makes(travels):
    travels(
        """
        import threading
        class Coded(OSError):
            def __init__(self, code): super().__init__(code, "text")
            errno = property(lambda self: -1)
        class Guarded(Exception):
            __slots__ = ("lock",)
            def __init__(self, text):
                super().__init__(f"<{text}>")
                self.lock = threading.Lock()
        x = Coded(2), Guarded("a")
        """,
        "assert (str(x[0]), str(x[1]), x[1].lock.locked()) == ('[Errno 2] text', '<a>', False)",
    )


def test_fields_that_are_not_among_the_arguments():
    errors = []
    for statement in "'text'.uper", "undefined", "threading.Lock().missing":
        with pytest.raises((AttributeError, NameError)) as caught:
            eval(statement)
        errors.append(caught.value)
    errors += OSError("text"), UnicodeEncodeError("ascii", "é", 0, 1, "why")
    errors[3].filename, errors[4].args = "file", ("replaced",)
    code = """
        assert [error.name for error in x[:3]] == ["uper", "undefined", "missing"]
        assert (x[3].filename, x[4].args, x[4].reason) == ("file", ("replaced",), "why")
    """
    check_roundtrip(errors, code)


class RoutedError(anypickle.Serializable, Exception):
    pass


class MadeByFunction(Exception):
    def __reduce__(self):
        return chained, (None,)


def test_a_serializable_or_self_made_exception_keeps_its_cause():
    errors = RoutedError(), MadeByFunction()
    errors[0].token = "secret"
    for error in errors:
        error.__cause__ = KeyError(1)
    with anypickle.state_hook(lambda obj, state: {}):
        data = anypickle.dumps(errors)
    assert b"secret" not in data
    check_loaded(data, "assert [type(error.__cause__) for error in x] == [KeyError] * 2")


@pytest.mark.parametrize("cause", [None, KeyError()])
def test_a_context_that_from_hid_stays_at_home(cause):
    error = ValueError()
    error.__context__, error.__cause__ = OSError("hunter2"), cause
    assert b"hunter2" not in anypickle.dumps(error)
    check_roundtrip(error, "assert x.__context__ is None and not vars(x)")
