"""Taking the comments out of text that travels, since people leave passwords in them."""

import functools
import io

from ._forks import delaying_forks


@functools.lru_cache(maxsize=64)
def without_comments(text: str) -> str | None:
    """Return Python text with its code where it was, or None if comments cannot be told apart."""
    if "#" not in text:
        return text
    with delaying_forks():
        import tokenize  # which few programs need

    lines = text.split("\n")
    try:
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.COMMENT:
                line, column = token.start
                lines[line - 1] = lines[line - 1][:column].rstrip()
    except (tokenize.TokenError, SyntaxError):
        return None
    return "\n".join(lines)
