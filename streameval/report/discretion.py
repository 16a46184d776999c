"""Texts for a page that is passed on: they do not tell where on its author's machine files lie."""

import os
import re
from collections.abc import Callable
from typing import Any

_START = r"(?:[A-Za-z]:(?=[/\\])|file:|~|\.\.(?:[/\\]\.\.)*)?"
_NAME = r"""[^/\\\s:;,'"]+"""
# A folder's name may have spaces, but not after a file's suffix or before the next path.
_FOLDER = rf"{_NAME}(?:(?<!\.\w\w\w),? {_NAME}(?<![(\[=])(?<!\.\.))*"
_PATH = re.compile(
    rf"""(?:(?<![^\s'"`(\[=,;])|(?<=:)(?!//))({_START})([/\\]+(?:{_FOLDER}[/\\]+)*{_NAME})"""
)
_HOMES = "home", "users"


def discreet(value: Any, shorten: Callable[[str], str]) -> Any:
    """Every text within `value`, with paths relative to the config or else cut to their ends."""
    if isinstance(value, dict):
        return {name: discreet(inner, shorten) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [discreet(inner, shorten) for inner in value]
    return _PATH.sub(_ending, shorten(value)) if isinstance(value, str) else value


def _ending(path: re.Match[str]) -> str:
    """A relative path that climbs far spells out the absolute one, so it is cut too."""
    start, names = path[1], re.split(r"[/\\]+", path[2])[1:]
    is_home = names[0].lower() in _HOMES
    if start == ".." and not is_home and not os.path.exists(os.sep + os.sep.join(names[:2])):
        return path[0]
    homes = [place for place, name in enumerate(names) if name.lower() in _HOMES]
    private = homes[-1] + 2 if homes else min(2, len(names) - 1)
    return "/".join(["…", *names[private:][-3:]])
