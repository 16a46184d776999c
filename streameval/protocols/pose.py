"""Camera pose errors as E3D-Bench reports them: ATE, RPE, and pairwise accuracy."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from streameval.aliases import Array
from streameval.datasets.folders import SINGLE, Finder, first_match, paired_items
from streameval.datasets.presets import preset
from streameval.errors import InputError
from streameval.formats.trajectories import SUFFIXES, read_trajectory, trajectory_files
from streameval.formats.trajectory import Trajectory
from streameval.geometry.rotations import degrees_apart, degrees_of
from streameval.geometry.transforms import lengths, median, rms, scale_of, transformed, umeyama
from streameval.protocols.pairing import (
    default_pairing,
    pair_by_index,
    pair_by_name,
    pair_by_time,
    require_motion,
)
from streameval.protocols.settings import PoseSettings
from streameval.results import Metric, Result, Scores, mean_scores

_ANGLES = (5, 15, 30)
_PAIRWISE = [f"{kind}_{angle}" for kind in ("rra", "rta", "auc") for angle in _ANGLES]
_ERRORS = {"ate": "", "rpe_trans": "", "rpe_rot": "_deg"}
_STATISTICS = {"rmse": rms, "mean": np.mean, "median": median}
_FIGURES = [
    f"{name}_{statistic}{unit}" for name, unit in _ERRORS.items() for statistic in _STATISTICS
]
_FIGURES += ["step_error_mean", "heading_error_mean_deg"]


class PoseResult(Result, frozen=True, kw_only=True, tag="pose"):
    """Lengths are in the truth's units. For a folder, `items` has each sequence."""

    METRICS = (
        Metric("ate_rmse", "ATE"),
        Metric("rpe_trans_rmse", "RPE-trans"),
        Metric("rpe_rot_rmse_deg", "RPE-rot (°)"),
        Metric("rra_15", "RRA@15", True, True),
        Metric("rta_15", "RTA@15", True, True),
        Metric("auc_30", "AUC@30", True, True),
    )

    pairs: int
    ate_rmse: float
    ate_mean: float
    ate_median: float
    rpe_trans_rmse: float
    rpe_trans_mean: float
    rpe_trans_median: float
    rpe_rot_rmse_deg: float
    rpe_rot_mean_deg: float
    rpe_rot_median_deg: float
    step_error_mean: float  # between steps in the world frame
    heading_error_mean_deg: float | None
    rra_5: float
    rra_15: float
    rra_30: float
    rta_5: float
    rta_15: float
    rta_30: float
    auc_5: float
    auc_15: float
    auc_30: float
    pairwise_pairs: int
    scale: float | None = None  # of the alignment, if there is just one
    alignments: dict[str, list[list[float]]] = {}  # by group
    settings: PoseSettings
    items: dict[str, "PoseResult"] = {}

    def scores(self) -> Scores:
        return {name: getattr(self, name) for name in _FIGURES + _PAIRWISE}

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Errors are averaged over sequences; the pairwise shares are pooled over all pairs."""
        rows = [result.scores() for result in results]
        pooled = mean_scores(rows, [result.pairwise_pairs for result in results])
        return mean_scores(rows) | {name: pooled[name] for name in _PAIRWISE}


def evaluate_pose(
    estimate: Any, truth: Any, *, preview: bool = False, **options: Any
) -> PoseResult:
    """Score camera poses.

    Each input is a trajectory file, a COLMAP model, a folder with one pose to a file, a folder
    of those, or an array: (n, 4, 4) camera-to-world, or rows `t x y z qx qy qz qw`. `options` are
    the fields of `PoseSettings`.
    """
    settings = PoseSettings.resolve(options)
    sequences, warnings = _sequences(estimate, truth, settings)
    items = {name: _score(*pair, settings, preview) for name, pair in sequences.items()}
    if SINGLE in items:
        return items[SINGLE].announced()
    means: Any = PoseResult.mean(list(items.values()))
    return PoseResult(
        inputs={"estimate": os.fspath(estimate), "truth": os.fspath(truth)},
        warnings=warnings + tuple(text for item in items.values() for text in item.warnings),
        pairs=sum(item.pairs for item in items.values()),
        pairwise_pairs=sum(item.pairwise_pairs for item in items.values()),
        settings=settings,
        items=items,
        **means,
    ).announced()


def files_read(estimate: Any, truth: Any, settings: PoseSettings) -> list[str]:
    pairs = _sequences(estimate, truth, settings)[0].values()
    return [name for pair in pairs for path in pair for name in trajectory_files(path)]


def _sequences(
    estimate: Any, truth: Any, settings: PoseSettings
) -> tuple[dict[str, tuple[Any, Any]], tuple[str, ...]]:
    """By name."""

    def inside(folder: Path) -> Path | None:
        found = first_match(folder, preset(settings.dataset, "poses").poses or ())
        return found or (folder if trajectory_files(folder) else None)

    def estimate_inside(folder: Path) -> Path | None:
        return folder if trajectory_files(folder) else first_match(folder, ["pred_traj.txt"])

    finders = Finder(SUFFIXES, estimate_inside), Finder(SUFFIXES, inside)
    return paired_items(estimate, truth, *finders, settings.subset, "poses")


def _score(estimate: Any, truth: Any, settings: PoseSettings, preview: bool) -> PoseResult:
    ours, theirs, pairing, warnings = _paired(estimate, truth, settings)
    errors: list[dict[str, Array]] = []
    alignments, aligned, counts = {}, [], np.zeros(len(_PAIRWISE) + 1)
    for label, rows in _groups(theirs, settings):
        own, true = ours[rows], theirs[rows]
        if len(own) < (2 if settings.align == "none" else 3):
            where = f" in the group {label}" if label else ""
            raise InputError(own.name, f"has only {len(own)} poses paired with the truth{where}")
        matrix = np.eye(4)
        if settings.align != "none":
            warnings += require_motion(own, true)
            matrix = umeyama(own.positions, true.positions, with_scale=settings.align == "sim3")
        own, true = (replace(side, rotations=side.matrices) for side in (own, true))
        alignments[label] = matrix
        aligned.append((true.positions, transformed(matrix, own.positions)))
        errors.append(_errors(own, true, aligned[-1][1], scale_of(matrix)))
        counts += _pairwise_counts(own, true, settings.pairwise_frames)
    joined = {name: np.concatenate([group[name] for group in errors]) for name in errors[0]}
    figures: dict[str, Any] = {
        f"{name}_{statistic}{unit}": float(summarise(joined[name]))  # type: ignore[operator]
        for name, unit in _ERRORS.items()
        for statistic, summarise in _STATISTICS.items()
    }
    figures |= zip(_PAIRWISE, (counts[1:] / counts[0]).tolist(), strict=True)
    picture = None
    if preview:
        from streameval.protocols.previews import trajectories

        true_path, our_path = map(np.vstack, zip(*aligned, strict=True))
        picture = trajectories(true_path, our_path, "Aligned trajectory")
    return PoseResult(
        inputs={"estimate": ours.name, "truth": theirs.name},
        warnings=tuple(warnings),
        preview=picture,
        pairs=len(ours),
        step_error_mean=float(joined["step"].mean()),
        heading_error_mean_deg=float(joined["heading"].mean()) if len(joined["heading"]) else None,
        pairwise_pairs=int(counts[0]),
        scale=scale_of(matrix) if len(alignments) == 1 else None,
        alignments={label or "all": matrix.tolist() for label, matrix in alignments.items()},
        settings=settings.changed(pairing=pairing),
        **figures,
    )


def _paired(
    estimate: Any, truth: Any, settings: PoseSettings
) -> tuple[Trajectory, Trajectory, str, list[str]]:
    def read(source: Any, role: str) -> Trajectory:
        options = (
            getattr(settings, f"{role}_{name}") for name in ("format", "direction", "quaternion")
        )
        trajectory = read_trajectory(source, role, *options)
        if not len(trajectory):
            raise InputError(trajectory.name, "has no poses")
        return trajectory

    ours, theirs = read(estimate, "estimate"), read(truth, "truth")
    if settings.groups:
        if len(settings.groups) != len(theirs):
            raise InputError(
                theirs.name,
                f"has {len(theirs)} poses, but groups has {len(settings.groups)} labels",
            )
        theirs = replace(theirs, groups=np.array(settings.groups, str))
    pairing = settings.pairing or default_pairing(ours, theirs)
    if pairing == "time":
        ours.require_valid()
        ours, theirs = ours.in_time_order(), theirs.in_time_order()
        rows = pair_by_time(ours, theirs, settings.max_time_difference)
    else:
        rows = (pair_by_name if pairing == "name" else pair_by_index)(ours, theirs)
    warnings = []
    if pairing == "name" and len(rows[1]) < len(theirs):
        warnings.append(
            f"{ours.name} has poses for only {len(rows[1])} of the {len(theirs)} images"
        )
    ours, theirs = ours[rows[0]], theirs[rows[1]]
    if theirs.names is None:
        theirs = replace(theirs, names=ours.names)
    known = theirs.is_valid()
    if not known.all():
        warnings.append(f"{theirs.name}: left out {np.sum(~known)} poses that are not finite")
        ours, theirs = ours[known], theirs[known]
    ours.require_valid()
    return ours, theirs, pairing, warnings


def _groups(truth: Trajectory, settings: PoseSettings) -> Iterator[tuple[str, Array | slice]]:
    labels = truth.groups
    if settings.group_by:
        if truth.names is None:
            raise InputError(truth.name, "has no image names for group_by; use groups")
        found = (re.search(settings.group_by, name) for name in truth.names.tolist())
        labels = np.array([match[0] if match else "other" for match in found])
    if labels is None or not len(labels):
        yield "", slice(None)
    else:
        yield from ((label, labels == label) for label in np.unique(labels).tolist())


def _errors(
    estimate: Trajectory, truth: Trajectory, aligned: Array, scale: float
) -> dict[str, Array]:
    (our_turns, our_moves), (true_turns, true_moves) = _own_steps(estimate), _own_steps(truth)
    steps, true_steps = np.diff(aligned, axis=0), np.diff(truth.positions, axis=0)
    moving = (lengths(steps) > 0) & (lengths(true_steps) > 0)
    return {
        "ate": lengths(aligned - truth.positions),
        "rpe_trans": lengths(scale * our_moves - true_moves),
        "rpe_rot": degrees_of(true_turns.swapaxes(1, 2) @ our_turns),
        "step": lengths(steps - true_steps),
        "heading": degrees_apart(steps, true_steps)[moving],
    }


def _own_steps(poses: Trajectory) -> tuple[Array, Array]:
    """The rotations and translations of `pose[i]⁻¹ · pose[i + 1]`."""
    back, moves = poses.rotations[:-1].swapaxes(1, 2), np.diff(poses.positions, axis=0)
    return back @ poses.rotations[1:], np.einsum("nij,nj->ni", back, moves)


def _pairwise_counts(estimate: Trajectory, truth: Trajectory, most: int) -> Array:
    """The number of pairs among evenly spaced poses, then their count for each of `_PAIRWISE`."""
    frames = np.linspace(0, len(truth) - 1, min(len(truth), most)).round().astype(int)
    sides = estimate[frames], truth[frames]
    # A pair's rotation error is the angle between its two poses' own errors.
    offsets = (sides[0].rotations @ sides[1].rotations.swapaxes(1, 2)).reshape(-1, 9)
    counts, order = np.zeros(len(_PAIRWISE) + 1), np.arange(len(frames))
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
        counts += np.r_[len(turn), below, stairs]
    return counts


def _degrees(cosines: Array) -> Array:
    return np.degrees(np.arccos(cosines.clip(-1, 1)))
