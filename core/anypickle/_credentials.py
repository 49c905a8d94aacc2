"""Which globals are credentials, and so stay out of a checkpoint."""

import re
from typing import Any

# A word in the name, and what the text must then look like.
_SIGNS = [
    (
        r"[a-z]*pass(word|wd|phrase)|(db)?pass|pwd|secret|credential|(api|access|private)_?key",
        r"(?s).+",
    ),
    (r"token|auth", r"\s*[\w.+/=:~ -]{12,}\s*"),
    (r"key", r"\s*(?=.*(\d|[a-z][A-Z]))\S{16,}\s*"),
]
# In a URL, or in the connection string of a database.
_WITH_PASSWORD = re.compile(r"://[^/\s:@]*:[^/\s@]+@|(?i:\b(pwd|password))=[^\s;&{%$:?'\"]")


def is_credential(name: object, value: Any) -> bool:
    """Return whether a global is text that its name and its form mark as a credential."""
    if type(name) is not str or not issubclass(type(value), str | bytes):
        return False
    text = value
    if isinstance(value, bytes):  # if they are no text, they may well be a random key
        text = value.decode() if re.fullmatch(rb"[\s!-~]*", value) else "0" * len(value)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\d+", "_", name).lower()
    return bool(_WITH_PASSWORD.search(text)) or any(
        re.search(rf"_({word})s?_", f"_{words}_") and re.fullmatch(form, text)
        for word, form in _SIGNS
    )
