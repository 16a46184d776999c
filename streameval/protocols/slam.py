"""ETH3D's SLAM protocol: absolute and relative trajectory errors under SE(3) and Sim(3)."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.datasets.eth3d import interpolation_timespan
from streameval.datasets.folders import first_match, items_in, matched
from streameval.errors import InputError
from streameval.formats.binary import numeric
from streameval.formats.outputs import Outputs
from streameval.formats.pose_tables import read_times
from streameval.formats.trajectories import SUFFIXES, read_trajectory
from streameval.formats.trajectory import Trajectory
from streameval.geometry import rotations
from streameval.geometry.transforms import lengths, rms, scale_of, transformed, umeyama
from streameval.protocols.pairing import overlap_fault, require_motion, require_overlap, times_of
from streameval.protocols.settings import SlamSettings
from streameval.results import Metric, Record, Result, Scores, is_path, name_of

DISTANCES = (0.5, 1.0, 1.5, 2.0)
FEW_PAIRS = 50
LEADERBOARD_NOTE = "the relative errors differ from the leaderboard's; {} reproduces those"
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


class SlamResult(Result, frozen=True, kw_only=True, tag="slam"):
    """For a folder, `items` has each sequence, and the errors are their means."""

    METRICS = (
        Metric("se3_ate_rmse", "SE3 ATE (m)"),
        Metric("sim3_ate_rmse", "Sim3 ATE (m)"),
        Metric("se3_translation_1m", "SE3 translation at 1 m", True),
        Metric("sim3_translation_1m", "Sim3 translation at 1 m", True),
        Metric("se3_rotation_1m", "Rotation at 1 m (°/m)"),
    )

    images: int  # at which poses were compared
    se3: Errors
    sim3: Errors
    settings: SlamSettings
    items: dict[str, "SlamResult"] = {}

    def scores(self) -> Scores:
        scores: Scores = {}
        for mode, errors in ("se3", self.se3), ("sim3", self.sim3):
            scores[f"{mode}_ate_rmse"] = errors.ate_rmse
            for error in errors.relative:
                scores[f"{mode}_translation_{error.distance:g}m"] = error.translation
                scores[f"{mode}_rotation_{error.distance:g}m"] = error.rotation_deg_per_m
        return scores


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


def evaluate_slam(
    estimate: Any,
    truth: Any,
    image_list: Any = None,
    *,
    plots: FilePath | None = None,
    preview: bool = False,
    **options: Any,
) -> SlamResult:
    """Score a trajectory at the times of a sequence's images.

    Trajectories are files or rows `t x y z qx qy qz qw`; `image_list` is a file or times. `truth`
    may be a sequence's folder, or a folder of those. `plots` is a folder for charts and PLYs.
    `options` are the fields of `SlamSettings`.
    """
    settings = SlamSettings.resolve(options)
    sequences, warnings = _sequences(estimate, truth, image_list, settings)
    with Outputs(files_read(estimate, truth, settings, image_list)) as outputs:
        items = {
            name: _score(inputs, settings, outputs, plots and Path(plots, name), preview)
            for name, inputs in sequences.items()
        }
    if "" in items:
        return items[""].announced()
    results = list(items.values())
    return SlamResult(
        inputs={"estimate": os.fspath(estimate), "truth": os.fspath(truth)},
        warnings=warnings + tuple(text for item in results for text in item.warnings),
        images=sum(item.images for item in results),
        se3=_mean_errors(results, "se3"),
        sim3=_mean_errors(results, "sim3"),
        settings=settings,
        items=items,
    ).announced()


def files_read(
    estimate: Any, truth: Any, settings: SlamSettings, image_list: Any = None
) -> list[str]:
    sequences = _sequences(estimate, truth, image_list, settings)[0].values()
    return [os.fspath(path) for inputs in sequences for path in inputs if is_path(path)]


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


def _score(
    inputs: tuple[Any, Any, Any],
    settings: SlamSettings,
    outputs: Outputs,
    plots: Any,
    preview: bool,
) -> SlamResult:
    estimate, truth, image_list = inputs
    sequence = Path(truth).absolute().parent.name if is_path(truth) else ""
    settings = settings.with_defaults(max_interpolation_timespan=interpolation_timespan(sequence))
    comparisons, warnings = compare(*inputs, settings)
    errors = {mode: comparison.errors() for mode, comparison in comparisons.items()}
    names = {"estimate": name_of(estimate, "estimate"), "truth": name_of(truth, "truth")}
    if image_list is None:
        warnings.append("without an image list, poses are compared at the estimate's own times")
    else:
        names["image_list"] = name_of(image_list, "image list")
    if few := [f"{e.distance:g}" for e in errors["se3"].relative if 0 < e.pairs < FEW_PAIRS]:
        warnings.append(
            f"{names['estimate']}: under {FEW_PAIRS} pairs at {', '.join(few)} m, so noisy errors"
        )
    if plots:
        from streameval.protocols.slam_plots import write_plots

        for mode, comparison in comparisons.items():
            write_plots(outputs, plots, mode, comparison)
    picture = None
    if preview:
        from streameval.protocols.previews import trajectories

        shown = comparisons["sim3"]
        picture = trajectories(shown.truth.positions, shown.aligned.positions, "After Sim(3)")
    return SlamResult(
        inputs=names,
        warnings=tuple(warnings),
        preview=picture,
        images=len(comparisons["se3"].truth),
        se3=errors["se3"],
        sim3=errors["sim3"],
        settings=settings,
    )


def _sequences(
    estimate: Any, truth: Any, image_list: Any, settings: SlamSettings
) -> tuple[dict[str, tuple[Any, Any, Any]], tuple[str, ...]]:
    """Estimate, truth and image list by name; a single sequence has the name ""."""

    def inside(folder: Path) -> Path | None:
        return first_match(folder, ["groundtruth.txt"])

    def with_images(ours: Any, theirs: Any) -> tuple[Any, Any, Any]:
        if image_list is not None or not is_path(theirs):
            return ours, theirs, image_list
        folder = Path(theirs).parent
        images = first_match(folder, ["rgb.txt", "depth.txt"])
        return ours, theirs, images or (folder / "rgb.txt" if os.path.isdir(truth) else None)

    if not (is_path(truth) and os.path.isdir(truth)):
        return {"": with_images(estimate, truth)}, ()
    if single := inside(Path(truth)):
        return {"": with_images(estimate, single)}, ()
    truths = items_in(truth, (), inside)
    if not truths or image_list is not None or not (is_path(estimate) and os.path.isdir(estimate)):
        found = "several sequences; give a folder of estimates and no image list"
        raise InputError(truth, f"holds {found if truths else 'no groundtruth.txt'}")
    pairs, warnings = matched(
        estimate, items_in(estimate, SUFFIXES, lambda _: None), truths, settings.subset
    )
    return {name: with_images(*pair) for name, pair in pairs.items()}, warnings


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


def _mean_errors(results: list[SlamResult], mode: str) -> Errors:
    means: Any = SlamResult.mean(results)
    relative = [
        RelativeError(
            distance=distance,
            pairs=sum(getattr(result, mode).relative[position].pairs for result in results),
            translation=means[f"{mode}_translation_{distance:g}m"],
            rotation_deg_per_m=means[f"{mode}_rotation_{distance:g}m"],
        )
        for position, distance in enumerate(DISTANCES)
    ]
    return Errors(ate_rmse=means[f"{mode}_ate_rmse"], scale=None, relative=tuple(relative))
