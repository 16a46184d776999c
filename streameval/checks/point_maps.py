"""Other ways to read predicted point maps, tried on thumbnails of a few frames."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streameval.aliases import Array
from streameval.checks.depth import WINDOWS, is_seen_from_origin, maskings, orders, spread
from streameval.checks.poses import Poses, other_conventions
from streameval.checks.readings import Margin, Reading, refuse_rivals
from streameval.engine.storage.sources import are_finite
from streameval.formats.maps.stack import Frame
from streameval.geometry.transforms import lengths, median, spanned_dimensions, transformed, umeyama
from streameval.inputs.maps.settings import PointSettings
from streameval.inputs.maps.windows import Shape, Window, aspect_of
from streameval.inputs.options import CameraSettings
from streameval.sides.point_maps import PairedViews, PointReader, ViewPair, pose_in_metres

_THUMBNAIL = 48, 64
_LARGE_THUMBNAIL = 192, 256  # shows a shift by a hundredth of the image
_GRID = Reading("as the window about the principal point", "--prediction-window grid", "grid")
_FEWEST_PIXELS = 200
_MARGIN = Margin(2.0, 2.5, " %", close=5.0)  # of the scene's size
_CAMERAS_MARGIN = _MARGIN._replace(close=15.0)  # their other readings do not fit by chance
_SAME_SHAPE = 0.03  # rounding a side to whole patches changes an image's shape by less


def check_point_maps(views: PairedViews, settings: PointSettings, reading: CameraSettings) -> None:
    """Stop if a window, an order or a convention that the options leave open fits far better."""
    numbers = [number for number, pair in views.pairs.items() if pair.prediction]
    if not numbers:
        return
    frames = views.frames[numbers[0]]
    aspects = [
        aspect_of(frame.stack.shape) for frame in (frames.layers[0].prediction, frames.truth)
    ]
    some = [views.pairs[number] for number in spread(numbers)]
    is_other_shape = abs(aspects[0] / aspects[1] - 1) > _SAME_SHAPE
    is_cut = settings.fixed_grid() and _is_off_centre(some[0])
    if settings.prediction_window is None and (is_other_shape or is_cut):
        _check_windows(views, some, settings)
    if all(pair.truth.frame.stack.bare_mask for pair in some):
        _check_masks(views, some, settings)
    moves = {n: m for n, m in views.frames.moved_by_text_order().items() if {n, m} <= {*numbers}}
    if moves:
        _check_order(views, {n: moves[n] for n in spread(list(moves))}, settings)
    if len(numbers) > 1:
        _check_cameras(views, some, settings, reading)


def unplaced_warnings(views: PairedViews) -> tuple[str, ...]:
    """For a prediction that fits badly: whether each frame has its own camera at the origin."""
    found = [pair.prediction for pair in views.pairs.values() if pair.prediction]
    some = [found[number] for number in spread(list(range(len(found))))]
    if len(some) < 2 or not all(
        v.is_in_world and is_seen_from_origin(v.frame.open()) for v in some
    ):
        return ()
    return (
        f"{views.frames.prediction.name}: every frame's points are seen from the origin; if they "
        "are in each camera's own frame, save them in an .npz as local_points beside camera_poses",
    )


def _is_off_centre(pair: ViewPair) -> bool:
    lens, shape = pair.truth.lens, pair.truth.frame.stack.shape
    return lens is not None and Window.about(shape, lens.cy - 0.5, lens.cx - 0.5).shape != shape


def _check_windows(views: PairedViews, pairs: list[ViewPair], settings: PointSettings) -> None:
    default, *rivals = (_GRID, *WINDOWS) if settings.fixed_grid() else WINDOWS
    shape = _LARGE_THUMBNAIL if settings.fixed_grid() else _THUMBNAIL

    def error(window: str) -> float:
        chosen = settings.changed(prediction_window=window)
        errors = [_misfit([_thumbnail(pair, chosen, shape)]) for pair in pairs]
        return float(np.mean([error for error in errors if not np.isnan(error)] or [np.nan]))

    refuse_rivals(views.frames.prediction.name, default, rivals, error, _MARGIN)


def _check_masks(views: PairedViews, pairs: list[ViewPair], settings: PointSettings) -> None:
    def masked(pair: ViewPair) -> ViewPair:
        stack, number = pair.truth.frame
        assert stack.bare_mask is not None
        masks = tuple(Frame(stack.bare_mask, n) for n in range(stack.count))
        frame = Frame(replace(stack, masks=masks), number)
        return pair._replace(truth=replace(pair.truth, frame=frame))

    def error(read: list[ViewPair]) -> float:
        return _misfit([_thumbnail(pair, settings) for pair in read])

    default, rival = maskings(views.frames, pairs, list(map(masked, pairs)))
    refuse_rivals(views.frames.prediction.name, default, [rival], error, _MARGIN)


def _check_order(views: PairedViews, moves: dict[int, int], settings: PointSettings) -> None:
    def error(owners: Iterable[int]) -> float:
        pairs = [
            ViewPair(views.pairs[number].prediction, views.pairs[owner].truth)
            for number, owner in zip(moves, owners, strict=True)
        ]
        return _misfit([_thumbnail(pair, settings) for pair in pairs])

    default, rival = orders(views.frames, list(moves), list(moves.values()))
    refuse_rivals(views.frames.prediction.name, default, [rival], error, _MARGIN)


def _check_cameras(
    views: PairedViews, pairs: list[ViewPair], settings: PointSettings, reading: CameraSettings
) -> None:
    """Only cameras that place maps are questioned. Each thumbnail is made once, and then posed."""
    sides = [[view for view in side if view] for side in zip(*pairs, strict=True)]
    stored = [
        None
        if poses is None or side[0].is_in_world
        else poses[np.array([v.pose_row for v in side])]
        for poses, side in zip((views.poses, views.true_poses), sides, strict=True)
    ]
    if all(poses is None for poses in stored):
        return
    unposed = (
        ViewPair(*(replace(v, world_from_camera=np.eye(4)) for v in it))
        for it in zip(*sides, strict=True)
    )
    thumbnails, truth = [_thumbnail(pair, settings) for pair in unposed], sides[1][0].frame.open()

    def error(read: Poses) -> float:
        unmoved = np.tile(np.eye(4), (len(pairs), 1, 1))
        own, true = (it.standard().world_from_cameras if it else unmoved for it in read[:2])
        true = np.array([pose_in_metres(pose, truth, settings) for pose in true])
        posed = zip(thumbnails, own, true, strict=True)
        return _misfit(
            [np.c_[transformed(a, it[:, :3]), transformed(b, it[:, 3:])] for it, a, b in posed]
        )

    none = next(filter(None, stored))[:0]
    default = Reading(
        "with the cameras as they stand", "", Poses(stored[0] or none, stored[1] or none)
    )
    rivals = other_conventions(stored[0], stored[1], reading)
    refuse_rivals(views.frames.prediction.name, default, rivals, error, _CAMERAS_MARGIN)


def _thumbnail(pair: ViewPair, settings: PointSettings, shape: Shape = _THUMBNAIL) -> Array:
    """(n, 6): the predicted and the true point of each pixel that has both."""
    assert pair.prediction is not None
    bands = PointReader(pair.prediction.frame, pair, settings, shape).bands()
    rows = np.concatenate([np.dstack(band[1:]).reshape(-1, 6) for band in bands])
    return rows[are_finite(rows[:, :3]) & are_finite(rows[:, 3:])]


def _misfit(thumbnails: list[Array]) -> float:
    """The median error after the best similarity, in percent of the truth's median radius."""
    predicted, true = np.hsplit(np.concatenate(thumbnails), 2)
    if len(true) < _FEWEST_PIXELS or not spanned_dimensions(predicted):
        return np.nan
    errors = lengths(transformed(umeyama(predicted, true, True), predicted) - true)
    radius = median(lengths(true - true.mean(axis=0)))
    return 100 * median(errors) / radius if radius else np.nan
