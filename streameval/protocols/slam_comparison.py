"""ETH3D's SLAM protocol: absolute and relative trajectory errors under SE(3) and Sim(3)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.binary import numeric
from streameval.formats.pose_tables import read_times
from streameval.formats.trajectories import read_trajectory
from streameval.formats.trajectory import Trajectory
from streameval.geometry import rotations
from streameval.geometry.transforms import lengths, rms, scale_of, transformed, umeyama
from streameval.protocols.old_pairing import (
    overlap_fault,
    require_motion,
    require_overlap,
    times_of,
)
from streameval.protocols.slam_settings import SlamSettings
from streameval.results import Record, is_path, name_of

DISTANCES = (0.5, 1.0, 1.5, 2.0)
_PATH_SLACK = 0.025


class NothingToScore(InputError):
    """The estimate is empty, or ends before the images begin. The official program only warns."""


class RelativeError(Record, frozen=True, kw_only=True):
    """Means over pose pairs that are `distance` apart along the true path."""

    distance: float
    pairs: int
    translation: float | None  # as a fraction of the distance
    rotation_deg_per_m: float | None


class Errors(Record, frozen=True, kw_only=True):
    ate_rmse: float
    scale: float | None
    relative: tuple[RelativeError, ...]


@dataclass(frozen=True)
class Comparison:
    """One alignment's outcome. `relative` has, per distance, rows of time and both errors."""

    truth: Trajectory
    aligned: Trajectory
    scale: float
    relative: dict[float, Array]

    def errors(self) -> Errors:
        relative = [
            RelativeError(
                distance=distance,
                pairs=len(rows),
                translation=float(rows[:, 1].mean()) if len(rows) else None,
                rotation_deg_per_m=float(rows[:, 2].mean()) if len(rows) else None,
            )
            for distance, rows in self.relative.items()
        ]
        ate = rms(lengths(self.aligned.positions - self.truth.positions))
        return Errors(ate_rmse=ate, scale=self.scale, relative=tuple(relative))


def compare(
    estimate: Any, truth: Any, image_list: Any, settings: SlamSettings
) -> tuple[dict[str, Comparison], list[str]]:
    """The protocol itself: the comparison under "se3" and under "sim3", and warnings."""
    official, gap = settings.official_arithmetic, settings.max_interpolation_timespan or 0
    ours = _read(estimate, "estimate", official)
    if not len(ours):
        raise NothingToScore(ours.name, "has no poses")
    images, times = _image_times(image_list, ours)
    theirs = _read(truth, "truth", official)
    if not len(theirs):
        raise InputError(theirs.name, "has no poses")

    require_overlap(images, times, theirs.name, times_of(theirs))
    times = times[_gaps_around(times_of(theirs), times) <= gap]
    if not len(times):
        cause = f"has gaps over {gap:.4g} s at every image; see --max-interpolation-timespan"
        raise InputError(theirs.name, cause)
    fault = overlap_fault(times_of(ours), images, times)
    if times_of(ours)[-1] <= times[0]:
        raise NothingToScore(ours.name, fault or "ends where the images begin")
    if fault:
        raise InputError(ours.name, fault)

    ours, theirs = _interpolated(ours, times), _interpolated(theirs, times)
    warnings = require_motion(ours, theirs)
    path = np.r_[0, np.cumsum(lengths(np.diff(theirs.positions, axis=0)))]
    stretches = {distance: _Stretches(theirs, path, distance, official) for distance in DISTANCES}
    comparisons = {}
    for mode in "se3", "sim3":
        aligned, scale = _aligned(ours, theirs, mode == "sim3", official)
        relative = {distance: each.errors(aligned) for distance, each in stretches.items()}
        comparisons[mode] = Comparison(theirs, aligned, scale, relative)
    return comparisons, warnings


def _aligned(
    estimate: Trajectory, truth: Trajectory, with_scale: bool, official: bool
) -> tuple[Trajectory, float]:
    matrix = umeyama(estimate.positions, truth.positions, with_scale)
    scale = scale_of(matrix) if with_scale else 1.0
    # The official program takes the quaternion from the scaled matrix.
    turn = rotations.quaternions_from_matrices(matrix[:3, :3] / (1 if official else scale))
    positions = transformed(matrix, estimate.positions)
    turned = rotations.product(turn, estimate.rotations)
    return replace(estimate, positions=positions, rotations=turned), scale


def _read(source: Any, role: str, official: bool) -> Trajectory:
    poses = read_trajectory(source, role)
    poses.require_valid()
    quaternions = poses.quaternions if official else rotations.normalised(poses.quaternions)
    return replace(poses, rotations=quaternions).in_time_order()


def _image_times(image_list: Any, estimate: Trajectory) -> tuple[str, Array]:
    if image_list is None:
        return estimate.name, times_of(estimate)
    name = name_of(image_list, "image list")
    times = read_times(name) if is_path(image_list) else numeric(image_list, name)
    if times.ndim != 1 or not len(times) or not np.isfinite(times).all():
        raise InputError(name, "must be a list of finite times")
    return name, np.sort(times.astype(np.float64))


def _gaps_around(known: Array, times: Array) -> Array:
    """Between the last known time at or before each time, and the next one."""
    padded = np.r_[-np.inf, known, np.inf]
    return np.diff(padded)[np.searchsorted(known, times, "right")]


def _interpolated(poses: Trajectory, times: Array) -> Trajectory:
    """Outside its span, the first or last pose is repeated."""
    known = times_of(poses)
    after = np.searchsorted(known, times, "right")
    a, b = (after - 1).clip(0), after.clip(0, len(known) - 1)
    share = np.divide(times - known[a], known[b] - known[a], out=np.zeros(len(times)), where=a != b)
    positions = (1 - share[:, None]) * poses.positions[a] + share[:, None] * poses.positions[b]
    turns = rotations.slerp(poses.rotations[a], poses.rotations[b], share)
    return Trajectory(poses.name, positions, turns, times)


class _Stretches:
    """The pairs of images that are one distance apart along the true path."""

    def __init__(self, truth: Trajectory, path: Array, distance: float, official: bool) -> None:
        ends = np.fromiter(_ends(path.tolist(), distance, official), np.int64)
        spans = path[ends] - path[: len(ends)]
        self._starts = np.flatnonzero(np.abs(spans - distance) <= _PATH_SLACK)
        self._ends, self._spans = ends[self._starts], spans[self._starts]
        self._times, self._true_motion = times_of(truth)[self._starts], self._motion(truth)

    def errors(self, estimate: Trajectory) -> Array:
        """Rows of time, and of translation and rotation error per metre."""
        (our_turn, our_move), (true_turn, true_move) = self._motion(estimate), self._true_motion
        moved = lengths(true_move - our_move)
        turned = rotations.degrees_between(true_turn, our_turn)
        return np.c_[self._times, moved / self._spans, turned / self._spans]

    def _motion(self, poses: Trajectory) -> tuple[Array, Array]:
        """Each stretch's first pose, in the frame of its last."""
        first, last = poses[self._starts], poses[self._ends]
        back = rotations.inverse(last.rotations)
        move = rotations.rotated(back, first.positions - last.positions)
        return rotations.product(back, first.rotations), move


def _ends(path: list[float], distance: float, official: bool) -> Iterator[int]:
    """For each image, the one about `distance` later, until the path runs out.

    Official arithmetic stalls where the truth stands still.
    """
    end, last = 0, len(path) - 1
    for start in path:
        target = start + distance
        miss = abs(target - path[end])
        while (ahead := abs(target - path[end + 1])) < miss or (ahead == miss and not official):
            end += 1
            if end == last:
                return
        yield end
