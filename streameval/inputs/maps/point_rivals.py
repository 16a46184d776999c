"""Other ways to read predicted point maps, tried on thumbnails of a few frames."""

from collections.abc import Iterable

import numpy as np

from streameval.aliases import Array
from streameval.engine.storage.sources import are_finite
from streameval.geometry.transforms import lengths, median, spanned_dimensions, transformed, umeyama
from streameval.inputs.maps.point_pairs import PairedViews, PointReader, ViewPair
from streameval.inputs.maps.rivals import spread
from streameval.inputs.maps.settings import PointSettings
from streameval.inputs.maps.windows import aspect_of
from streameval.inputs.maps.world_points import is_seen_from_origin
from streameval.inputs.rivals import Reading, refuse_rivals

_THUMBNAIL = 48, 64
_FEWEST_PIXELS = 200
_BAD, _FAR_BETTER = 2.0, 2.5  # percent of the scene's size; times
_CLOSE = 5.0  # percent: a rival has to follow the truth, not just miss it by less
_SAME_SHAPE = 0.03  # rounding a side to whole patches changes an image's shape by less
_WINDOWS = {
    "whole": "as the whole image",
    "crop": "as the image's centre",
    "pad": "as the image with a border",
}


def check_readings(views: PairedViews, settings: PointSettings) -> None:
    """Stop if a window or an order that `settings` leave open fits far better."""
    numbers = [number for number, pair in views.pairs.items() if pair.prediction]
    if not numbers:
        return
    frames = views.frames[numbers[0]]
    aspects = [
        aspect_of(frame.stack.shape) for frame in (frames.layers[0].prediction, frames.truth)
    ]
    if settings.prediction_window is None and abs(aspects[0] / aspects[1] - 1) > _SAME_SHAPE:
        _check_windows(views, [views.pairs[number] for number in spread(numbers)], settings)
    moves = {n: m for n, m in views.frames.moved_by_text_order().items() if {n, m} <= {*numbers}}
    if moves:
        _check_order(views, {n: moves[n] for n in spread(list(moves))}, settings)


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


def _check_windows(views: PairedViews, pairs: list[ViewPair], settings: PointSettings) -> None:
    def reading(window: str) -> Reading:
        chosen = settings.changed(prediction_window=window)
        errors = [_misfit([_thumbnail(pair, chosen)]) for pair in pairs]
        errors = [error for error in errors if not np.isnan(error)] or [np.nan]
        return Reading(_WINDOWS[window], f"--prediction-window {window}", float(np.mean(errors)))

    _refuse(views, reading("whole"), map(reading, ["crop", "pad"]))


def _check_order(views: PairedViews, moves: dict[int, int], settings: PointSettings) -> None:
    def error(owners: Iterable[int]) -> float:
        pairs = [
            ViewPair(views.pairs[number].prediction, views.pairs[owner].truth)
            for number, owner in zip(moves, owners, strict=True)
        ]
        return _misfit([_thumbnail(pair, settings) for pair in pairs])

    option = f"--pairing {views.frames.paired_by}"
    default = Reading("in the order of the frames' numbers", option, error(moves))
    rival = Reading("in text order (10 before 2)", "--pairing text-order", error(moves.values()))
    _refuse(views, default, [rival])


def _refuse(views: PairedViews, default: Reading, rivals: Iterable[Reading]) -> None:
    close = (rival for rival in rivals if rival.error < _CLOSE)
    name = views.frames.prediction.name
    refuse_rivals(name, default, close, bad=_BAD, factor=_FAR_BETTER, unit=" %")


def _thumbnail(pair: ViewPair, settings: PointSettings) -> Array:
    """(n, 6): the predicted and the true point of each pixel that has both."""
    assert pair.prediction is not None
    bands = PointReader(pair.prediction.frame, pair, settings, _THUMBNAIL).bands()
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
