"""Taking a reconstruction to the truth's frame, when the user asks for it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import find_calibration, find_scans
from streameval.engine.runtime.session import Session
from streameval.engine.storage.drawing import drawn
from streameval.errors import InputError
from streameval.formats.binary import open_npy
from streameval.formats.files import suffix
from streameval.formats.poses.opening import read_trajectory, trajectory_files
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.text.table import read_numbers
from streameval.geometry.transforms import affine_matrix, lengths, median, scale_of, transformed
from streameval.inputs.clouds.placing import Crop, Input, Placed, input_files, load
from streameval.inputs.clouds.settings import CloudSettings
from streameval.results import Record, is_path

_ICP_POINTS = 300_000  # of each cloud


class Step(Record, frozen=True, kw_only=True):
    method: str  # transform, cameras or icp
    residual: float | None = None  # RMS, in metres
    used: int | None = None  # cameras or points
    offered: int | None = None
    moved: float | None = None  # by ICP: the median over the reconstruction's points, in metres
    paired_by: str | None = None  # what the cameras were paired by


class Alignment(Record, frozen=True, kw_only=True):
    """`matrix` takes the reconstruction, in metres, to the truth's frame."""

    matrix: list[list[float]]
    scale: float
    residual: float | None  # of the last step
    steps: tuple[Step, ...]


def load_aligned(
    session: Session,
    given: Input,
    truth: Input,
    placed_truth: Placed | None,
    settings: CloudSettings,
) -> tuple[Placed, Alignment | None]:
    """The reconstruction in the truth's frame. ICP needs `placed_truth`."""
    matrix, steps = np.eye(4), []
    if settings.transform is not None:
        matrix, steps = _given_matrix(settings.transform), [Step(method="transform")]
    elif settings.cameras:
        matrix, step = _fit_cameras(given, truth, settings)
        steps.append(step)
    place = _placer(session, given, settings)
    if settings.icp:
        assert placed_truth is not None
        with session.scope():
            change, step = _refine(session, given.name, place(matrix), placed_truth, settings)
        matrix = change @ matrix
        steps.append(step)
    placed = place(matrix)
    if not steps:
        return placed, None
    residual = steps[-1].residual
    return placed, Alignment(
        matrix=matrix.tolist(), scale=scale_of(matrix), residual=residual, steps=tuple(steps)
    )


def files_read(reconstruction: Any, truth: Any, settings: CloudSettings) -> list[str]:
    files = input_files(reconstruction, truth) + settings.files()
    if settings.cameras:
        true_cameras = _true_cameras(find_scans(truth) if is_path(truth) else "", settings)
        files += trajectory_files(settings.cameras) + trajectory_files(true_cameras)
    return files


def _placer(session: Session, given: Input, settings: CloudSettings) -> Callable[[Array], Placed]:
    """A cloud is read once. A mesh is sampled anew, since the lattice is fixed in the world."""
    if any(part.cloud.faces for part in given.parts):
        return partial(load, session, given, settings)
    return load(session, given, settings).realigned


def _given_matrix(transform: Any) -> Array:
    name, values = "transform", transform
    if isinstance(transform, str):
        name = transform
        values = open_npy(name)[:17] if suffix(name) == ".npy" else read_numbers(name)
    matrix = affine_matrix(values, name)
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(name, "is singular: it would flatten the reconstruction")
    return matrix


def _true_cameras(scans: str, settings: CloudSettings) -> str:
    found = settings.truth_cameras or find_calibration(scans)
    if found is None:
        raise InputError(scans or "truth", "has no calibration beside it; give --truth-cameras")
    return str(found)


def _fit_cameras(given: Input, truth: Input, settings: CloudSettings) -> tuple[Array, Step]:
    from streameval.geometry.registration import robust_similarity
    from streameval.inputs.poses.pairing import paired_poses

    assert settings.cameras is not None
    ours = read_trajectory(settings.cameras)
    theirs = read_trajectory(_true_cameras(truth.name, settings))
    paired = paired_poses(_registered(ours), theirs)
    # Camera files state no units; they are in those of the cloud that they belong to.
    source = paired.estimate.positions * (given.parts[0].metres if given.parts else 1)
    target = paired.truth.positions * truth.parts[0].metres
    fit = robust_similarity(source, target) if len(source) >= 3 else None
    if fit is None:
        cause = f"shares {len(source)} images with {theirs.name}; a fit needs 3, not on one line"
        raise InputError(ours.name, cause)
    step = Step(
        method="cameras",
        residual=fit.residual,
        used=fit.used,
        offered=len(source),
        paired_by=paired.by,
    )
    return fit.target_from_source, step


def _registered(cameras: Trajectory) -> Trajectory:
    """Without the cameras that have no pose, unless only their places say which they are."""
    is_labelled = any(x is not None for x in (cameras.names, cameras.times, cameras.numbers))
    return cameras.finite() if is_labelled else cameras


def _refine(
    session: Session, name: str, placed: Placed, truth: Placed, settings: CloudSettings
) -> tuple[Array, Step]:
    from threadpoolctl import threadpool_limits

    from streameval.geometry.icp import LEAST_POINTS, icp

    crop = Crop(settings)
    ours, theirs = (crop.applied(side.in_world(float)) for side in (placed, truth))
    source, target = drawn(session, ours, _ICP_POINTS), drawn(session, theirs, _ICP_POINTS)
    if min(len(source), len(target)) < LEAST_POINTS:
        cause = f"ICP needs {LEAST_POINTS} distinct points in each cloud, after cropping"
        raise InputError(name, cause)
    with threadpool_limits({"openmp": session.plan.threads, "blas": 1}):
        fit = icp(source, target, settings.icp == "scale")
    if fit is None or not 0.5 < scale_of(fit.target_from_source) < 2:
        raise InputError(
            name, "ICP diverged: it can only refine; start with --cameras or --transform"
        )
    moved = median(lengths(transformed(fit.target_from_source, source) - source))
    step = Step(
        method="icp", residual=fit.residual, used=fit.used, offered=len(source), moved=moved
    )
    return fit.target_from_source, step
