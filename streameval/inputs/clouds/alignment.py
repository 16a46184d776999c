"""Taking a reconstruction to the truth's frame, when the user asks for it."""

from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.engine.runtime.session import Session
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.drawing import drawn
from streameval.errors import InputError
from streameval.formats.binary import open_npy
from streameval.formats.files import suffix
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.text.table import read_numbers
from streameval.geometry.transforms import affine_matrix, lengths, median, scale_of, transformed
from streameval.inputs.clouds.kd_threads import kd_threads
from streameval.inputs.clouds.opening import OpenedSide, true_cameras
from streameval.inputs.clouds.placing import Side, place, realigned
from streameval.inputs.clouds.records import Alignment, Step
from streameval.inputs.clouds.settings import CloudSettings

_ICP_POINTS = 300_000  # of each cloud
_SAME_TIME = 0.02  # seconds


def place_aligned(
    session: Session,
    storage: Storage,
    reconstruction: OpenedSide,
    truth: Side | None,
    settings: CloudSettings,
) -> Side:
    """The reconstruction in the truth's frame. Only cameras and ICP need the `truth`."""
    alignment = None
    if settings.transform is not None:
        alignment = followed_by(None, read_matrix(settings.transform), Step(method="transform"))
    elif cameras := settings.cameras or _own_cameras(reconstruction, truth, settings):
        assert truth is not None
        matrix, step = _fit_cameras(cameras, reconstruction, truth.opened, settings)
        alignment = followed_by(None, matrix, step)
    elif reconstruction.layout.cameras:
        reconstruction = reconstruction.with_warning(
            f"{reconstruction.name} is not aligned by its cameras, since the truth has none; "
            "unless it is in the truth's frame already, give --truth-cameras or --transform"
        )
    side = place(session, storage, reconstruction, settings, alignment)
    if not settings.icp:
        return side
    assert truth is not None
    change, step = _refine(session, side, truth, settings.icp == "scale")
    return realigned(session, side, followed_by(alignment, change, step), settings)


def followed_by(alignment: Alignment | None, change: Array, step: Step) -> Alignment:
    """An alignment with one more step, which moves the reconstruction by `change`."""
    matrix = change @ np.array(alignment.matrix) if alignment else change
    steps = (*alignment.steps, step) if alignment else (step,)
    return Alignment(
        matrix=matrix.tolist(), scale=scale_of(matrix), residual=step.residual, steps=steps
    )


def read_matrix(transform: Any) -> Array:
    name, values = "transform", transform
    if isinstance(transform, str):
        name = transform
        values = open_npy(name)[:17] if suffix(name) == ".npy" else read_numbers(name)
    matrix = affine_matrix(values, name)
    if np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError(name, "is singular: it would flatten the reconstruction")
    return matrix


def _own_cameras(
    reconstruction: OpenedSide, truth: Side | None, settings: CloudSettings
) -> str | None:
    """Those of a model's output, if there are true ones to fit them to."""
    is_asked = settings.truth_cameras or settings.frames is not None
    has_true_ones = truth and (is_asked or truth.opened.layout.cameras)
    return reconstruction.layout.cameras if has_true_ones else None


def _fit_cameras(
    path: FilePath, reconstruction: OpenedSide, truth: OpenedSide, settings: CloudSettings
) -> tuple[Array, Step]:
    from streameval.formats.poses.opening import read_trajectory
    from streameval.geometry.registration import robust_similarity
    from streameval.inputs.frames.selection import selected_rows
    from streameval.inputs.poses.pairing import listing_of, paired_poses

    cameras = read_trajectory(path)
    truth_cameras = read_trajectory(true_cameras(truth.layout, settings))
    if settings.frames is not None:
        rows = selected_rows(listing_of(truth_cameras), settings.frames, _SAME_TIME)
        truth_cameras = truth_cameras[rows]
    paired = paired_poses(_registered(cameras), truth_cameras)
    # Camera files state no units; they are in those of the cloud that they belong to.
    source = paired.estimate.positions * reconstruction.georeference.metres
    target = paired.truth.positions * truth.georeference.metres
    fit = robust_similarity(source, target) if len(source) >= 3 else None
    if fit is None:
        cause = f"shares {len(source)} images with {truth_cameras.name}"
        raise InputError(cameras.name, f"{cause}; a fit needs 3, not on one line")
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
    session: Session, reconstruction: Side, truth: Side, with_scale: bool
) -> tuple[Array, Step]:
    from streameval.geometry.icp import LEAST_POINTS, icp

    name = reconstruction.opened.name
    source = drawn(session, reconstruction.cropped(reconstruction.in_world(float)), _ICP_POINTS)
    target = drawn(session, truth.cropped(truth.in_world(float)), _ICP_POINTS)
    if min(len(source), len(target)) < LEAST_POINTS:
        cause = f"ICP needs {LEAST_POINTS} distinct points in each cloud, after cropping"
        raise InputError(name, cause)
    with kd_threads(session.plan.threads):
        fit = icp(source, target, with_scale)
    if fit is None or not 0.5 < scale_of(fit.target_from_source) < 2:
        raise InputError(
            name, "ICP diverged: it can only refine; start with --cameras or --transform"
        )
    moved = median(lengths(transformed(fit.target_from_source, source) - source))
    step = Step(
        method="icp", residual=fit.residual, used=fit.used, offered=len(source), moved=moved
    )
    return fit.target_from_source, step
