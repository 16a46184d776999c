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
from streameval.geometry.transforms import scale_of
from streameval.protocols.old_pairing import (
    default_pairing,
    pair_by_index,
    pair_by_name,
    pair_by_time,
    require_motion,
)
from streameval.protocols.pose_errors import FIGURES, PAIRWISE, PoseErrors, pooled_figures
from streameval.protocols.pose_settings import PoseSettings
from streameval.protocols.previews import trajectories
from streameval.results import Metric, Preview, Result, Scores, mean_scores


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
        return {name: getattr(self, name) for name in FIGURES}

    @classmethod
    def mean(cls, results: Sequence[Self]) -> Scores:
        """Errors are averaged over sequences; the pairwise shares are pooled over all pairs."""
        rows = [result.scores() for result in results]
        pooled = mean_scores(rows, [result.pairwise_pairs for result in results])
        return mean_scores(rows) | {name: pooled[name] for name in PAIRWISE}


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
    groups = {}
    for label, rows in _groups(theirs, settings):
        own, true = ours[rows], theirs[rows]
        if len(own) < (2 if settings.align == "none" else 3):
            where = f" in the group {label}" if label else ""
            raise InputError(own.name, f"has only {len(own)} poses paired with the truth{where}")
        if settings.align != "none":
            warnings += require_motion(own, true)
        groups[label] = PoseErrors.of(own, true, settings)
    errors = list(groups.values())
    return PoseResult(
        inputs={"estimate": ours.name, "truth": theirs.name},
        warnings=tuple(warnings),
        preview=_preview(errors) if preview else None,
        pairs=len(ours),
        scale=scale_of(errors[0].matrix) if len(errors) == 1 else None,
        alignments={label or "all": group.matrix.tolist() for label, group in groups.items()},
        settings=settings.changed(pairing=pairing),
        **pooled_figures(errors),
    )


def _preview(groups: list[PoseErrors]) -> Preview:
    truth, aligned = map(np.vstack, zip(*(group.paths for group in groups), strict=True))
    return trajectories(truth, aligned, "Aligned trajectory")


def _paired(
    estimate: Any, truth: Any, settings: PoseSettings
) -> tuple[Trajectory, Trajectory, str, list[str]]:
    ours, theirs = _read(estimate, "estimate", settings), _read(truth, "truth", settings)
    pairing, warnings = settings.pairing or default_pairing(ours, theirs), []
    if pairing == "time":
        ours.require_valid()
        ours, theirs = ours.in_time_order(), theirs.in_time_order()
        rows = pair_by_time(ours, theirs, settings.max_time_difference)
    else:
        rows = (pair_by_name if pairing == "name" else pair_by_index)(ours, theirs)
    if pairing == "name" and (posed := len(rows[1])) < len(theirs):
        warnings.append(f"{ours.name} has poses for only {posed} of the {len(theirs)} images")
    ours, theirs = ours[rows[0]], theirs[rows[1]]
    if theirs.names is None:
        theirs = replace(theirs, names=ours.names)
    known = theirs.is_valid()
    if not known.all():
        warnings.append(f"{theirs.name}: left out {np.sum(~known)} poses that are not finite")
        ours, theirs = ours[known], theirs[known]
    ours.require_valid()
    return ours, theirs, pairing, warnings


def _read(source: Any, role: str, settings: PoseSettings) -> Trajectory:
    stated = (getattr(settings, f"{role}_{name}") for name in ("format", "direction", "quaternion"))
    poses = read_trajectory(source, role, *stated)
    if not len(poses):
        raise InputError(poses.name, "has no poses")
    if role == "estimate" or not settings.groups:
        return poses
    if len(settings.groups) != len(poses):
        cause = f"has {len(poses)} poses, but groups has {len(settings.groups)} labels"
        raise InputError(poses.name, cause)
    return replace(poses, groups=np.array(settings.groups, str))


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
