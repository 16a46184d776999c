"""Poses in text tables: TUM, EuRoC, ADT, KITTI, RealEstate10K, `.log` and plain matrices."""

import re

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.table import Layout, find_layout, read_columns, read_numbers
from streameval.formats.trajectory import Trajectory

_BY_WIDTH = {4: "matrices", 8: "tum", 12: "kitti", 16: "matrices", 17: "euroc", 19: "realestate10k"}
_WIDTHS = {"tum": [8], "kitti": [12], "matrices": [4, 12, 16], "realestate10k": [19]}
_PER_SECOND = {"tum": 1.0, "adt": 1e6, "euroc": 1e9}
_COLUMN_NAMES = [
    re.compile(pattern)
    for pattern in [
        r"t|(tracking)?(time|timestamp|stamp)(s|sec|ms|us|ns)?",
        *(rf"(t|p|pos|position|prsr)?{axis}(worlddevice)?" for axis in "xyz"),
        *(rf"(q|qrs|quat|orientation){part}(worlddevice)?" for part in "xyzw"),
    ]
]
_TIME_UNITS = {"ms": 1e3, "us": 1e6, "ns": 1e9}


def read_pose_table(path: str, kind: str | None, quaternion: str | None) -> Trajectory:
    layout = find_layout(path, 4)
    if layout is None:
        return Trajectory(path, np.empty((0, 3)), np.empty((0, 4)), np.empty(0))
    header, named = named_columns(layout)
    width = len(layout.numbers)
    if kind is None and named:
        kind = "euroc" if "prsrx" in header else "tum"
    kind = kind or _BY_WIDTH.get(width)
    if kind is None or not (named or width in _WIDTHS.get(kind, range(8, 99))):
        expected = "8 (TUM), 12 (KITTI), 16 (4×4), 17 (EuRoC) or 19 (RealEstate10K)"
        problem = f"does not fit the format {kind}" if kind else f"a trajectory has {expected}"
        raise InputError(path, f"has {width} numbers to a row; {problem}")
    if kind in _PER_SECOND:
        columns = named or layout.numbers[:8]
        if quaternion or not named:
            w_first = quaternion == "wxyz" if quaternion else kind == "euroc"
            columns = columns[:4] + np.roll(sorted(columns[4:]), -w_first).tolist()
        rows = read_columns(path, layout, columns)
        stated = [header[columns[0]][-2:], *layout.bracketed()] if named else []
        per_second = next((_TIME_UNITS[u] for u in stated if u in _TIME_UNITS), _PER_SECOND[kind])
        return Trajectory(path, rows[:, 1:4], rows[:, 4:], rows[:, 0] / per_second)
    rows = read_columns(path, layout, layout.numbers)
    if kind == "realestate10k":
        matrices, times = rows[:, 7:].reshape(-1, 3, 4), rows[:, 0] / 1e6
        return Trajectory.from_matrices(path, matrices, times=times, world_to_camera=True)
    if width == 4 and len(rows) % 4 and len(rows) != 3:
        raise InputError(path, f"has {len(rows)} rows of 4 numbers, which are no whole matrices")
    return Trajectory.from_matrices(
        path, rows.reshape(-1, 3 if width == 12 or rows.size == 12 else 4, 4)
    )


def named_columns(layout: Layout) -> tuple[list[str], list[int]]:
    """A header that names the time, position and quaternion, and their columns."""
    for header in layout.headers():
        found = [
            [n for n, word in enumerate(header) if name.fullmatch(word)] for name in _COLUMN_NAMES
        ]
        if all(found):
            return header, [matches[0] for matches in found]
    return [], []


def read_log(path: str) -> Trajectory:
    """Redwood's and Tanks and Temples' format: three integers, then a 4×4."""
    numbers = read_numbers(path)
    if len(numbers) % 19:
        raise InputError(path, "is truncated, or is not a .log: each pose is 3 integers and a 4×4")
    return Trajectory.from_matrices(path, numbers.reshape(-1, 19)[:, 3:].reshape(-1, 4, 4))


def read_times(path: str) -> Array:
    """The first column of an image list."""
    layout = find_layout(path, 1, leading=True)
    if layout is None:
        raise InputError(path, "lists no images")
    return read_columns(path, layout, layout.numbers[:1])[:, 0]
