"""These fail when CPython changes something private that we rely on."""

import os

from anypickle._private_apis import interpreter


def test_os_environ_keeps_its_variables_in_data(monkeypatch):
    assert not interpreter.may_have_backend_variable()
    monkeypatch.setenv("ANYPICKLE_BACKEND", "auto")
    assert interpreter.may_have_backend_variable()


def test_a_replaced_environ_is_asked_in_the_public_way(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", {})
        assert interpreter.may_have_backend_variable()


def test_frames_show_who_is_calling():
    def callee():
        return interpreter.calling_frame().f_code.co_name

    assert callee() == "test_frames_show_who_is_calling"


def test_frames_show_what_is_being_imported():
    body = {"__name__": "acme", "ask": interpreter.is_importing}
    exec("answers = ask('acme'), ask('acme.plugin'), ask('acme_other')", body)
    assert body["answers"] == (True, True, False)
    assert not interpreter.is_importing(__name__)
