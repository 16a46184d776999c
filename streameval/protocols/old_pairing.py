"""Which estimated pose belongs to which true one. Each function gives rows of both."""

import re
from collections import Counter

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.trajectory import Trajectory
from streameval.geometry.transforms import spanned_dimensions

_FILE_ENDING = re.compile(r"([._](jpe?g|png|tiff?|bmp|txt|json|npy|cam|pose|color))+$")


def default_pairing(estimate: Trajectory, truth: Trajectory) -> str:
    if estimate.times is not None and truth.times is not None:
        return "time"
    if estimate.names is None or truth.names is None:
        return "index"
    shared = {parts[-1] for parts in _name_parts(estimate)} & {p[-1] for p in _name_parts(truth)}
    return "name" if shared or len(estimate) != len(truth) else "index"


def pair_by_index(estimate: Trajectory, truth: Trajectory) -> tuple[Array, Array]:
    if len(estimate) != len(truth):
        raise InputError(
            estimate.name,
            f"has {len(estimate):,} poses and {truth.name} has {len(truth):,}; "
            "without times or names in both, their counts must agree",
        )
    return np.arange(len(truth)), np.arange(len(truth))


def pair_by_time(estimate: Trajectory, truth: Trajectory, limit: float) -> tuple[Array, Array]:
    """Each time of the shorter takes the nearest of the longer, the earlier in a tie."""
    ours, theirs = times_of(estimate), times_of(truth)
    few, many = (ours, theirs) if len(ours) <= len(theirs) else (theirs, ours)
    after = np.searchsorted(many, few).clip(0, len(many) - 1)
    before = np.searchsorted(many, many[(after - 1).clip(0)])  # the first of equal times
    nearest = np.where(np.abs(many[before] - few) <= np.abs(many[after] - few), before, after)
    close = np.flatnonzero(np.abs(many[nearest] - few) <= limit)
    if not len(close):
        require_overlap(estimate.name, ours, truth.name, theirs)
        raise InputError(estimate.name, f"has no time within {limit:g} s of one in {truth.name}")
    return (close, nearest[close]) if few is ours else (nearest[close], close)


def pair_by_name(estimate: Trajectory, truth: Trajectory) -> tuple[Array, Array]:
    """Without case or extension, and with only as many leading folders as tell names apart."""
    ours, theirs = _name_parts(estimate), _name_parts(truth)
    for depth in range(1, max(map(len, ours + theirs), default=0) + 2):
        keys = [[parts[-depth:] for parts in side] for side in (ours, theirs)]
        repeated = [[key for key, n in Counter(side).items() if n > 1] for side in keys]
        if not any(repeated):
            rows = {key: row for row, key in enumerate(keys[0])}
            pairs = [(rows[key], row) for row, key in enumerate(keys[1]) if key in rows]
            if not pairs:
                raise InputError(estimate.name, f"shares no image name with {truth.name}")
            return np.array(pairs)[:, 0], np.array(pairs)[:, 1]
    side = 0 if repeated[0] else 1
    raise InputError((estimate, truth)[side].name, f"names {'/'.join(repeated[side][0])} twice")


def times_of(trajectory: Trajectory) -> Array:
    if trajectory.times is None:
        raise InputError(trajectory.name, "has no time stamps")
    return trajectory.times


def overlap_fault(ours: Array, other_name: str, theirs: Array) -> str | None:
    """Why two sorted lists of times have no span in common, if they have none."""
    if ours[0] <= theirs[-1] and theirs[0] <= ours[-1]:
        return None
    cause = (
        f"its times ({ours[0]:.12g} to {ours[-1]:.12g}) do not overlap those of {other_name} "
        f"({theirs[0]:.12g} to {theirs[-1]:.12g})"
    )
    for unit, factor in ("nanoseconds", 1e9), ("microseconds", 1e6), ("milliseconds", 1e3):
        for whose, scale in ("its", 1 / factor), ("the other's", factor):
            if ours[0] * scale <= theirs[-1] and theirs[0] <= ours[-1] * scale:
                return f"{cause}; {whose} times seem to be {unit}, not seconds"
    return cause


def require_overlap(name: str, ours: Array, other_name: str, theirs: Array) -> None:
    if cause := overlap_fault(ours, other_name, theirs):
        raise InputError(name, cause)


def require_motion(estimate: Trajectory, truth: Trajectory) -> list[str]:
    """Refuse paired poses that cannot be aligned; return warnings about those on one line."""
    warnings = []
    for trajectory in truth, estimate:
        dimensions = spanned_dimensions(trajectory.positions)
        if dimensions == 0:
            cause = f"never moves over the {len(trajectory)} poses compared"
            raise InputError(trajectory.name, f"{cause}, so it cannot be aligned")
        if dimensions == 1:
            warnings.append(
                f"{trajectory.name} is degenerate: its positions lie on one line, so the "
                "alignment's turn about that line is arbitrary"
            )
    return warnings


def _name_parts(trajectory: Trajectory) -> list[tuple[str, ...]]:
    if trajectory.names is None:
        raise InputError(trajectory.name, "has no image names")
    names = (_FILE_ENDING.sub("", name.lower()) for name in trajectory.names.tolist())
    return [tuple(re.split(r"[/\\]", name)) for name in names]
