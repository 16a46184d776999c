"""ETH3D's SLAM protocol: absolute and relative trajectory errors under SE(3) and Sim(3)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streameval.aliases import Array
from streameval.formats.poses.trajectory import Trajectory
from streameval.geometry import rotations
from streameval.geometry.transforms import lengths, rms, scale_of, transformed, umeyama
from streameval.inputs.poses.pairing import require_motion
from streameval.pictures.slam_plots import ErrorCurves
from streameval.protocols.slam.sequence import SlamInputs, times_of
from streameval.results import Record

DISTANCES = (0.5, 1.0, 1.5, 2.0)
_PATH_SLACK = 0.025


class RelativeError(Record, frozen=True, kw_only=True):
    """Means over pose pairs that are `distance` apart along the true path."""

    distance: float
    pairs: int
    translation: float | None  # as a fraction of the distance
    rotation_deg_per_m: float | None


class TrajectoryErrors(Record, frozen=True, kw_only=True):
    ate_rmse: float
    scale: float | None
    relative: tuple[RelativeError, ...]


@dataclass(frozen=True)
class Comparison:
    """One alignment's outcome. `relative` is by the stretches' length."""

    truth: Trajectory
    aligned: Trajectory
    scale: float
    relative: dict[float, ErrorCurves]

    @property
    def paths(self) -> tuple[Array, Array]:
        return self.truth.positions, self.aligned.positions

    def errors(self) -> TrajectoryErrors:
        relative = [
            RelativeError(
                distance=distance,
                pairs=len(curves.times),
                translation=float(curves.translation.mean()) if len(curves.times) else None,
                rotation_deg_per_m=float(curves.rotation_deg.mean()) if len(curves.times) else None,
            )
            for distance, curves in self.relative.items()
        ]
        ate = rms(lengths(self.aligned.positions - self.truth.positions))
        return TrajectoryErrors(ate_rmse=ate, scale=self.scale, relative=tuple(relative))


def compare(inputs: SlamInputs, official: bool) -> tuple[dict[str, Comparison], list[str]]:
    """The protocol itself: the comparison under "se3" and under "sim3", and warnings."""
    estimate = _interpolated(inputs.estimate, inputs.times)
    truth = _interpolated(inputs.truth, inputs.times)
    warnings = require_motion(estimate, truth)
    path = np.r_[0, np.cumsum(lengths(np.diff(truth.positions, axis=0)))]
    if not inputs.estimate.has_rotations or not inputs.truth.has_rotations:
        path = np.zeros(len(path))  # no stretches, so no relative errors
    stretches = {distance: _Stretches(truth, path, distance, official) for distance in DISTANCES}
    comparisons = {}
    for mode in "se3", "sim3":
        aligned, scale = _aligned(estimate, truth, mode == "sim3", official)
        relative = {distance: each.errors(aligned) for distance, each in stretches.items()}
        comparisons[mode] = Comparison(truth, aligned, scale, relative)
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

    def errors(self, estimate: Trajectory) -> ErrorCurves:
        turn, move = self._motion(estimate)
        true_turn, true_move = self._true_motion
        moved = lengths(true_move - move)
        turned = rotations.degrees_between(true_turn, turn)
        return ErrorCurves(self._times, moved / self._spans, turned / self._spans)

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
