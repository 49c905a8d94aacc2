"""Telling a URL from a path, which would otherwise name a local folder such as `s3:`."""

import os
import re
from pathlib import PurePath
from typing import Any

# A letter by itself is a drive. fsspec chains file systems, as in simplecache::s3://bucket.
_URL = re.compile(r"[A-Za-z][\w+.-]+(::[\w+.-]+)*://")
_COLLAPSED = re.compile(r"([a-z][a-z0-9+]+:)/")


def url_in(path: Any) -> str | None:
    # universal_pathlib's paths are URLs, and have their options with them.
    text = str(path) if hasattr(path, "storage_options") else os.fsdecode(path)
    if _URL.match(text):
        return text
    if (start := _COLLAPSED.match(text)) and not os.path.isdir(start[1]):
        is_path = isinstance(path, PurePath)
        cause = "pathlib has taken a slash out of" if is_path else "lacks a slash"
        raise ValueError(
            f"{without_secrets(text)!r} looks like a URL that {cause}. Pass the URL as text, or "
            f"first make the local folder {start[1]!r}."
        )
    return None


def local_path(path: Any, user: str) -> str:
    if (url := url_in(path)) is not None:
        raise ValueError(f"{user} works on local paths, and {without_secrets(url)} is a URL")
    return with_home(path)


def with_home(path: Any) -> str:
    """Return a local path as text, with the home folder in the place of a leading `~`."""
    text = os.fsdecode(path)
    expanded = os.path.expanduser(text)
    if expanded != text and os.path.lexists(literal := PurePath(text).parts[0]):
        raise ValueError(
            f"{text!r} may mean {expanded!r} or {os.path.abspath(text)!r}, since the working "
            f"directory has an entry named {literal!r}. Pass one of the two."
        )
    return expanded


def without_secrets(url: str) -> str:
    """For messages: without a password, or the signature in a query."""
    return re.sub(r"(:/+[^/:@]*):[^/]*@", r"\1:***@", url).partition("?")[0]
