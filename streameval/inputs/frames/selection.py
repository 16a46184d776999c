"""`--frames`: which true frames count."""

import re
from collections.abc import Sequence
from os import PathLike

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.files import read_text
from streameval.formats.poses.stamps import in_seconds
from streameval.inputs.frames.clocks import nearest
from streameval.inputs.frames.listing import Listing, name_keys, plain_name, stamp_in
from streameval.settings import as_slice

ChosenFrames = FilePath | Sequence[int | float | str]


def selected_rows(truth: Listing, frames: ChosenFrames | None, max_time_difference: float) -> Array:
    """In the order asked for. A slice counts positions; a list has names, numbers or times."""
    rows = np.arange(truth.count)
    if frames is None:
        return rows
    if isinstance(frames, str) and (positions := as_slice(frames)):
        rows = rows[positions]
    else:
        finder = _Finder(truth, max_time_difference)
        lines = (
            read_text(frames).splitlines()
            if isinstance(frames, str | PathLike)
            else map(str, frames)
        )
        found = (row for line in lines for row in finder.rows_in(line))
        rows = np.array(list(dict.fromkeys(found)), np.int64)
    if not len(rows):
        raise InputError(truth.source, f"none of its {truth.count:,} frames is among --frames")
    return rows


class _Finder:
    def __init__(self, truth: Listing, max_time_difference: float) -> None:
        self._truth, self._limit = truth, max_time_difference
        keys = name_keys(truth)[0] if truth.names else []
        self._by_name = {key: row for row, key in enumerate(keys)}
        self._depth = max(map(len, keys), default=1)
        numbers = range(truth.count) if truth.numbers is None else truth.numbers.tolist()
        self._by_number = {number: row for row, number in enumerate(numbers)}
        if truth.stamps is not None:
            self._order = np.argsort(truth.stamps, kind="stable")
            self._stamps = truth.stamps[self._order]

    def rows_in(self, line: str) -> list[int]:
        """A line is one name, or several words, such as a time and its image."""
        line = line.partition("#")[0].strip(' \t,;"')
        if (row := self._named(line)) is not None:
            return [row]
        return [self._row_of(word) for word in re.findall(r"[^\s,;\"'\[\]]+", line)]

    def _named(self, name: str) -> int | None:
        return self._by_name.get(plain_name(name)[-self._depth :])

    def _row_of(self, word: str) -> int:
        row = self._named(word)
        stamp = float(word) if re.fullmatch(r"\d+\.\d+", word) else stamp_in(word)
        if row is None and stamp is not None and self._truth.stamps is not None:
            time = in_seconds(np.array([stamp]))
            (place,) = nearest(self._stamps, time)
            if abs(self._stamps[place] - time[0]) <= self._limit:
                row = int(self._order[place])
        elif row is None and (number := re.fullmatch(r"\D*(\d+)(\.0+)?", plain_name(word)[-1])):
            row = self._by_number.get(int(number[1]))
        if row is None:
            raise InputError(self._truth.source, f"has no frame {word!r}, which --frames asks for")
        return row
