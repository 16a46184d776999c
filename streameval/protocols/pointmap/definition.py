"""Acc, Comp and NC of one scene, in the order of their definition."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from streameval.aliases import Array
from streameval.checks.point_maps import unplaced_warnings
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.search.tree import Tree
from streameval.engine.statistics.selection import select
from streameval.engine.surfaces.normals import NORMAL_WORK, Normals
from streameval.errors import InputError, Unscorable
from streameval.geometry.moving import moved
from streameval.geometry.transforms import fit_to_moments, lengths, scale_of, translation
from streameval.inputs.options import Sampling
from streameval.pictures.cloud_samples import CloudSampler
from streameval.protocols.pointmap.pixels import PixelClouds, read_pixels
from streameval.protocols.pointmap.result import OneWay
from streameval.protocols.pointmap.settings import PointmapSettings
from streameval.results import Preview
from streameval.sides.aligning import Icp
from streameval.sides.indexing import IndexedSide, index
from streameval.sides.measuring import SEARCH_WORK, measure
from streameval.sides.placing import place, realigned
from streameval.sides.point_maps import PairedViews, pose_in_metres
from streameval.sides.side import Alignment, Side, Step, followed_by

_CUT3R_CENTRE = 224  # pixels
_STEADY_RMSE = 1e-6  # ends Open3D's ICP, in the unit that the benchmark computes in
_BAD_FIT = 0.1  # of the truth's radius
_MOST_TURN = 20  # degrees
_SHOWN = (0.02,)  # the preview's tolerance, which no score depends on
_COLLAPSED = "has one and the same point at most pixels, so it cannot be aligned"


class Measured(NamedTuple):
    accuracy: OneWay
    completeness: OneWay
    preview: Preview | None


class AlignedPixels(NamedTuple):
    pixels: PixelClouds
    alignment: Alignment
    warnings: tuple[str, ...]
    measured: Measured


def score_scene(
    session: Session, views: PairedViews, settings: PointmapSettings, preview: bool
) -> AlignedPixels:
    with ExitStack() as stack:
        storages = [stack.enter_context(session.storage(shares.EQUAL_SIDE)) for _ in range(2)]
        spools = storages[0].spool(share=shares.DECODED), storages[1].spool(share=shares.DECODED)
        centre = _CUT3R_CENTRE if settings.protocol == "cut3r" else None
        pixels = read_pixels(session, spools, views, settings, centre)

        truth = index(
            session, place(session, pixels.side("truth").kept_in(storages[1]), Sampling())
        )
        side = place(session, pixels.side("reconstruction").kept_in(storages[0]), Sampling())
        alignment, warnings = _coarse(pixels, settings)
        if settings.icp_distance:
            steady = _STEADY_RMSE / (1000 if settings.preset().in_millimetres else 1)
            icp = Icp(settings.icp_distance, rmse_change=steady)
            alignment = _refined(session, realigned(session, side, alignment), truth, icp)
        prediction = index(session, realigned(session, side, alignment))
        return AlignedPixels(
            pixels, alignment, warnings, _measured(session, prediction, truth, preview)
        )


def _refined(session: Session, side: Side, truth: IndexedSide, icp: Icp) -> Alignment:
    with session.storage(shares.EQUAL_SIDE - shares.DECODED) as storage:
        moving = index(session, side.kept_in(storage)).forest
        with session.phase("icp"):
            return icp.fit(session, side, moving, truth.forest)[1]


def _measured(
    session: Session, prediction: IndexedSide, truth: IndexedSide, preview: bool
) -> Measured:
    counts, limits = (prediction.count, truth.count), np.array(_SHOWN)
    session.expect((SEARCH_WORK + NORMAL_WORK) * sum(counts))
    view = CloudSampler(counts, _SHOWN) if preview else None

    def one_way(asking: IndexedSide, answering: IndexedSide) -> OneWay:
        def show(_: int, tree: Tree, distances: Array) -> None:
            if view:
                view.add_distances(asking.role, tree, distances, limits)

        with session.scope():
            with session.phase("distances"):
                matches, cosines = normals[asking.role].matched_with(normals[answering.role])
            distances = measure(
                session,
                asking,
                answering,
                np.empty(0),
                visit=show,
                known=lambda n: matches.of(n)[0],
            )
            fields: Any = asdict(distances) | {"normal_consistency": cosines.mean()}
            return OneWay(**fields, normal_consistency_median=cosines.quantiles(0.5)[0])

    with session.scope():
        with session.phase("normals"):
            normals = {side.role: Normals(session, side.forest) for side in (prediction, truth)}
        accuracy, completeness = one_way(prediction, truth), one_way(truth, prediction)
    return Measured(accuracy, completeness, view.preview() if view else None)


def _coarse(pixels: PixelClouds, settings: PointmapSettings) -> tuple[Alignment, tuple[str, ...]]:
    with pixels.session.phase("aligning"):
        fitted, step, misfit = by_pixel_pairs(pixels, settings)
        warnings = unplaced_warnings(pixels.views) if misfit > _BAD_FIT else ()
        if settings.protocol == "pi3":
            return followed_by(None, fitted, step), warnings
        matrix, step = by_medians(pixels, settings)
    if misfit < _BAD_FIT and (turn := _degrees_between(fitted, matrix)) > _MOST_TURN:
        warnings += (
            f"{pixels.views.frames.prediction.name} is turned by {turn:.0f}° from the first "
            "camera's frame, and cut3r's alignment does not turn it; --protocol pi3 does",
        )
    return followed_by(None, matrix, step), warnings


def _degrees_between(a: Array, b: Array) -> float:
    """The angle between the rotations of two similarities."""
    a, b = a[:3, :3], b[:3, :3]
    trace = 3 * np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b))
    return float(np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1))))


def by_pixel_pairs(pixels: PixelClouds, settings: PointmapSettings) -> tuple[Array, Step, float]:
    """Pi3's: Umeyama's similarity. Also gives its residual as a share of the truth's radius."""
    count = sum(piece.prediction.shape[0] for piece in pixels.pieces)

    def total(of_piece: Callable[[Array, Array], Array]) -> Array:
        return np.sum(np.array(pixels.each_pair(of_piece)), axis=0) / count

    def moments(predicted: Array, true: Array) -> Array:
        centred = np.empty((6, len(true)))
        np.subtract(predicted.T, means[:3, None], centred[:3])
        np.subtract(true.T, means[3:, None], centred[3:])
        return np.einsum("in,jn->ij", centred, centred)

    means = total(lambda *sides: np.concatenate([np.einsum("ni->i", side) for side in sides]))
    if settings.official_arithmetic:
        means[:3] = _float32_total(pixels) / count
    products = total(moments)
    spread, true_spread = np.trace(products[:3, :3]), np.trace(products[3:, 3:])
    if spread <= 1e-24 * (means[:3] @ means[:3]):
        raise Unscorable(pixels.views.frames.prediction.name, _COLLAPSED)
    matrix = fit_to_moments(
        means[:3], means[3:], products[3:, :3], None if settings.metric else spread
    )
    squares = (
        true_spread - 2 * np.vdot(matrix[:3, :3], products[3:, :3]) + scale_of(matrix) ** 2 * spread
    )
    residual = float(np.sqrt(max(squares, 0)))
    step = Step(method="umeyama", residual=residual, used=count, offered=count)
    return matrix, step, residual / np.sqrt(true_spread) if true_spread else 0.0


def _float32_total(pixels: PixelClouds) -> Array:
    """Pi3 adds the predicted points one by one in float32: five million end a centimetre off."""
    total = np.zeros(3, np.float32)
    for piece in pixels.pieces:
        rows = np.vstack([total, pixels.spools[0].view(piece.prediction)], dtype=np.float32)
        total = rows.cumsum(axis=0)[-1]
    return total.astype(np.float64)


def by_medians(pixels: PixelClouds, settings: PointmapSettings) -> tuple[Array, Step]:
    """CUT3R's: in the first camera's frame, match the median z and the median radius."""
    prediction, truth = next(iter(pixels.views.pairs.values()))
    if truth.world_from_camera is None:
        cause = "has no cameras, and cut3r aligns in the first one's frame; give --truth-cameras"
        raise InputError(pixels.views.frames.truth.name, cause)
    world_from_first = pose_in_metres(truth.world_from_camera, truth.frame.open(), settings)
    own = prediction.world_from_camera if prediction else None
    first_from_model = np.eye(4) if own is None else np.linalg.inv(own)
    z, radius = _middle(pixels, 0, first_from_model)
    true_z, true_radius = _middle(pixels, 1, np.linalg.inv(world_from_first))
    if not radius:
        raise Unscorable(pixels.views.frames.prediction.name, _COLLAPSED)
    scale = 1 if settings.metric else true_radius / radius
    scaling = np.diag([scale, scale, scale, 1])
    change = translation(np.array([0, 0, true_z])) @ scaling @ translation(np.array([0, 0, -z]))
    return world_from_first @ change @ first_from_model, Step(method="medians")


def _middle(pixels: PixelClouds, side: int, first_from_stored: Array) -> tuple[float, float]:
    """The median z, and the median distance from the point of all three medians."""
    count = sum(piece.prediction.shape[0] for piece in pixels.pieces)

    def lower_median(of: Callable[[Array], Array]) -> float:
        def sweep(visit: Callable[[Array], None]) -> None:
            pixels.each_pair(lambda *sides: visit(of(moved(sides[side], first_from_stored, float))))

        return select(sweep, np.float64, count, [(count - 1) // 2])[0]

    def coordinate(axis: int) -> float:
        return lower_median(lambda points: points[:, axis].copy())

    centre = np.array([coordinate(axis) for axis in range(3)])
    return centre[2], lower_median(lambda points: lengths(points - centre))
