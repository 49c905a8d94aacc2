"""Which globals are credentials, and so stay out of a checkpoint."""

import re
from typing import Any

from anypickle.introspection import MAIN_NAMES
from anypickle.toolkit import Call

from . import rebuild

# A word in the name, and what the text must then look like.
_SIGNS = [
    (r"pass(word|wd|phrase)?|pwd|secret|credential|(api|access|private)_?key", r"(?s).+"),
    (r"token|auth", r"\s*[\w.+/=:~ -]{12,}\s*"),
    (r"key", r"\s*(?=.*(\d|[a-z][A-Z]))\S{16,}\s*"),
]
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s:@]+@")


def is_credential(name: object, value: Any) -> bool:
    """Return whether a global is text that its name and its form mark as a credential."""
    if type(name) is not str or not issubclass(type(value), str | bytes):
        return False
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\d+", "_", name).lower()
    return bool(_URL_WITH_PASSWORD.search(text)) or any(
        re.search(rf"_({word})s?_", f"_{words}_") and re.fullmatch(form, text)
        for word, form in _SIGNS
    )


def withhold_credentials(variables: dict[str, Any], module_name: Any) -> Call | None:
    """Remove the credentials from a module's variables. Return what loads as the loader's own."""
    home = "__main__" if module_name in (*MAIN_NAMES, None) else module_name
    names = [name for name, value in variables.items() if is_credential(name, value)]
    for name in names:
        del variables[name]
    own = {name: Call(rebuild.optional_import, home, name) for name in names}
    return Call(rebuild.found_only, own) if own else None
