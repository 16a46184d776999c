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
from streameval.protocols.pairing import overlap_fault, require_motion, require_overlap, times_of
from streameval.protocols.settings import SlamSettings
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
    pairs = {
        d: np.array([*_pairs(path.tolist(), d, official)], int).reshape(-1, 2) for d in DISTANCES
    }
    comparisons = {}
    for mode in "se3", "sim3":
        matrix = umeyama(ours.positions, theirs.positions, with_scale=mode == "sim3")
        scale = scale_of(matrix) if mode == "sim3" else 1.0
        # The official program takes the quaternion from the scaled matrix.
        turn = rotations.quaternions_from_matrices(matrix[:3, :3] / (1 if official else scale))
        positions, turned = (
            transformed(matrix, ours.positions),
            rotations.product(turn, ours.rotations),
        )
        aligned = replace(ours, positions=positions, rotations=turned)
        relative = {d: _relative_errors(aligned, theirs, path, *pairs[d].T) for d in DISTANCES}
        comparisons[mode] = Comparison(theirs, aligned, scale, relative)
    return comparisons, warnings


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


def _pairs(path: list[float], distance: float, official: bool) -> Iterator[tuple[int, int]]:
    """Images about `distance` apart. Official arithmetic stalls where the truth stands still."""
    j = 0
    for i, start in enumerate(path):
        target = start + distance
        miss = abs(target - path[j])
        while (ahead := abs(target - path[j + 1])) < miss or (ahead == miss and not official):
            j += 1
            if j == len(path) - 1:
                return
        if j != i and abs(path[j] - start - distance) <= _PATH_SLACK:
            yield i, j


def _relative_errors(
    estimate: Trajectory, truth: Trajectory, path: Array, i: Array, j: Array
) -> Array:
    def relative(poses: Trajectory) -> tuple[Array, Array]:
        back = rotations.inverse(poses.rotations[j])
        move = rotations.rotated(back, poses.positions[i] - poses.positions[j])
        return rotations.product(back, poses.rotations[i]), move

    (our_turn, our_move), (true_turn, true_move) = relative(estimate), relative(truth)
    errors = lengths(true_move - our_move), rotations.degrees_between(true_turn, our_turn)
    return np.c_[times_of(truth)[i], np.transpose(errors) / (path[j] - path[i])[:, None]]
