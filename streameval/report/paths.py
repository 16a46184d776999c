"""Paths as they may be passed on: relative to the config, without the user's own folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from streameval.aliases import FilePath


def relative_path(path: FilePath, folder: FilePath) -> str:
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:  # on another of Windows' drives
        return Path(path).as_posix()


class Shortener:
    """Makes paths within a text relative to `folder`, if they lie near it or one of `others`."""

    def __init__(self, folder: FilePath, others: Iterable[FilePath] = ()) -> None:
        self._relative: dict[str, str] = {}
        start = Path(folder).absolute()
        paths = [start, *(Path(other) for other in others if os.path.isabs(other))]
        for spell in os.path.realpath, os.path.normpath, os.fspath:
            for path in (Path(spell(path)) for path in paths):
                for place in [path, *path.parents][:-1]:
                    self._relative[str(place)] = relative_path(place, spell(start))
        longest_first = "|".join(map(re.escape, sorted(self._relative, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.~/\\-])({longest_first or '(?!)'})([/\\]|(?![\w-]))")

    def __call__(self, text: str) -> str:
        def shortened(match: re.Match[str]) -> str:
            relative = self._relative[match[1]]
            return "" if relative == "." and match[2] else relative + match[2]

        return self._pattern.sub(shortened, text)
