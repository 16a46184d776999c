"""The errors of paired poses that share one frame: absolute, from step to step, and pairwise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.formats.poses.trajectory import Trajectory
from streameval.geometry.rotations import degrees_apart, degrees_of
from streameval.geometry.transforms import lengths, median, rms, scale_of, transformed, umeyama
from streameval.protocols.pose.settings import PoseSettings

_ANGLES = (5, 15, 30)
_UNITS = {"ate": "", "rpe_trans": "", "rpe_rot": "_deg"}
_STATISTICS: dict[str, Any] = {"rmse": rms, "mean": np.mean, "median": median}
_SUMMARIES = {
    f"{error}_{statistic}{unit}": (error, summarise)
    for error, unit in _UNITS.items()
    for statistic, summarise in _STATISTICS.items()
} | {"step_error_mean": ("step", np.mean), "heading_error_mean_deg": ("heading", np.mean)}
PAIRWISE = [f"{kind}_{angle}" for kind in ("rra", "rta", "auc") for angle in _ANGLES]
FIGURES = [*_SUMMARIES, *PAIRWISE]


@dataclass(frozen=True)
class PoseErrors:
    matrix: Array  # takes the estimate to the truth's frame
    paths: tuple[Array, Array]  # the true positions, and the aligned ones
    errors: dict[str, Array]
    counts: Array  # of pairs, then for each of `PAIRWISE`

    @classmethod
    def of(
        cls, estimate: Trajectory, truth: Trajectory, missing: int, settings: PoseSettings
    ) -> "PoseErrors":
        """`missing` further frames were asked for, and fail their pairs."""
        matrix = np.eye(4)
        if settings.align != "none":
            matrix = umeyama(estimate.positions, truth.positions, settings.align == "sim3")
        aligned = transformed(matrix, estimate.positions)
        errors: dict[str, Array] = {}
        counts = np.zeros(1 + len(PAIRWISE))
        if len(truth) > 2 or settings.align == "none":  # any two positions can be aligned
            errors |= _position_errors(aligned, truth.positions)
        if estimate.has_rotations and truth.has_rotations:
            estimate, truth = (replace(side, rotations=side.matrices) for side in (estimate, truth))
            errors |= _relative_errors(estimate, truth, scale_of(matrix))
            counts = _pairwise_counts(estimate, truth, missing, settings.pairwise_frames)
        return cls(matrix, (truth.positions, aligned), errors, counts)


def pooled_figures(groups: list[PoseErrors]) -> dict[str, Any]:
    """All `FIGURES`, and the number of pairs behind the pairwise ones."""
    figures: dict[str, Any] = dict.fromkeys(FIGURES)
    for name, (error, summarise) in _SUMMARIES.items():
        if all(error in group.errors for group in groups):
            values = np.concatenate([group.errors[error] for group in groups])
            figures[name] = float(summarise(values)) if len(values) else None
    pairs, *counts = np.sum([group.counts for group in groups], axis=0).tolist()
    if pairs:
        figures |= {name: count / pairs for name, count in zip(PAIRWISE, counts, strict=True)}
    return figures | {"pairwise_pairs": int(pairs)}


def _position_errors(aligned: Array, true_positions: Array) -> dict[str, Array]:
    steps, true_steps = np.diff(aligned, axis=0), np.diff(true_positions, axis=0)
    moving = (lengths(steps) > 0) & (lengths(true_steps) > 0)
    return {
        "ate": lengths(aligned - true_positions),
        "step": lengths(steps - true_steps),
        "heading": degrees_apart(steps, true_steps)[moving],
    }


def _relative_errors(estimate: Trajectory, truth: Trajectory, scale: float) -> dict[str, Array]:
    (turns, moves), (true_turns, true_moves) = _own_steps(estimate), _own_steps(truth)
    return {
        "rpe_trans": lengths(scale * moves - true_moves),
        "rpe_rot": degrees_of(true_turns.swapaxes(1, 2) @ turns),
    }


def _own_steps(poses: Trajectory) -> tuple[Array, Array]:
    """The rotations and translations of `pose[i]⁻¹ · pose[i + 1]`."""
    back, moves = poses.rotations[:-1].swapaxes(1, 2), np.diff(poses.positions, axis=0)
    return back @ poses.rotations[1:], np.einsum("nij,nj->ni", back, moves)


def _pairwise_counts(estimate: Trajectory, truth: Trajectory, missing: int, most: int) -> Array:
    """The number of pairs among evenly spaced poses, then their count for each of `PAIRWISE`."""
    drawn = min(len(truth) + missing, most)
    present = max(1, drawn * len(truth) // (len(truth) + missing))
    frames = np.linspace(0, len(truth) - 1, present).round().astype(int)
    sides = estimate[frames], truth[frames]
    # A pair's rotation error is the angle between its two poses' own errors.
    offsets = (sides[0].rotations @ sides[1].rotations.swapaxes(1, 2)).reshape(-1, 9)
    counts, order = np.zeros(len(PAIRWISE) + 1), np.arange(len(frames))
    for block in np.array_split(order, len(frames) ** 2 // 100_000 + 1):
        later = block[:, None] < order
        turn = _degrees((offsets[block] @ offsets.T - 1)[later] / 2)
        a, b = ((s.positions - s.positions[block, None]) @ s.rotations[block] for s in sides)
        # The sign is ignored, and a pair that has no direction is off by 90°.
        cosines = np.abs(np.einsum("...i,...i", a, b)) / (lengths(a) * lengths(b) + 1e-300)
        move = _degrees(cosines[later])
        worst = np.maximum(turn, move)
        below = [np.sum(error < angle) for error in (turn, move) for angle in _ANGLES]
        stairs = [np.sum((top - np.floor(worst)).clip(0) + (worst == top)) / top for top in _ANGLES]
        counts[1:] += np.r_[below, stairs]
    counts[0] = drawn * (drawn - 1) // 2
    return counts


def _degrees(cosines: Array) -> Array:
    return np.degrees(np.arccos(cosines.clip(-1, 1)))
