"""Other ways to read a depth prediction, tried on thumbnails that scoring leaves behind."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.checks.readings import Margin, Reading, Value, judge, refuse_rivals
from streameval.errors import InputError, refuse_ambiguous
from streameval.formats.maps.stack import Map
from streameval.inputs.maps.pairing import PairedFrames
from streameval.inputs.maps.settings import MapSettings
from streameval.inputs.maps.windows import aspect_of
from streameval.sides.depth_maps import Band, has_truth

_SIDE, _FRAMES = 96, 3
_FEWEST_PIXELS = 200  # with fewer, a rival could fit by chance
# By chance, smooth errors make a window fit about twice as well.
_MARGIN = Margin(1.0, 2.5, " %")
WINDOWS = (
    Reading("as the whole image", "--prediction-window whole", "whole"),
    Reading("as the image's centre", "--prediction-window crop", "crop"),
    Reading("as the image with a border", "--prediction-window pad", "pad"),
)
_GRID, _TRIMMINGS = 16, 4
_OFF_THEIR_PIXELS = 0.004  # of the image's size
_FAR_NEARER = 5


class Sample(NamedTuple):
    """Thumbnails of one size, NaN where there is no value."""

    prediction: Array
    truth: Array


class RivalCheck:
    """`settings` are the user's own: what they state is not questioned."""

    def __init__(self, pairs: PairedFrames, settings: MapSettings, is_inverse: bool) -> None:
        self._pairs, self._settings, self._is_inverse = pairs, settings, is_inverse
        self._spread = spread(list(range(len(pairs))))
        moves = pairs.moved_by_text_order()
        self._moves = {number: moves[number] for number in spread(list(moves))}
        wanted = *self._spread, *self._moves, *self._moves.values()
        self._bands: dict[int, dict[int, Array]] = {number: {} for number in wanted}

    def keep(self, number: int, shape: tuple[int, int], first_row: int, band: Band) -> None:
        """Called with every band that is scored."""
        if number in self._bands:
            down, across = (-(-side // _SIDE) for side in shape)
            grid = np.s_[(down // 2 - first_row) % down :: down, across // 2 :: across]
            self._bands[number][first_row] = np.stack([band.prediction[grid], band.truth[grid]])

    def typical_truth(self) -> float:
        """The median true depth in the thumbnails; NaN if they have none."""
        depths = np.concatenate([self._sample(number).truth.ravel() for number in self._spread])
        depths = depths[np.isfinite(depths)]
        return float(np.median(depths)) if len(depths) else np.nan

    def refuse_rivals(self, is_metric: bool) -> tuple[str, ...]:
        """Stop if another reading is far better; returns warnings.

        A prediction that `is_metric` is scored without a fit, so its unit is questioned too.
        """
        settings, samples = self._settings, [self._sample(number) for number in self._spread]
        if settings.prediction_kind is None:
            for number in self._spread:
                refuse_world_points(self._pairs[number].layers[0].prediction.open())
        error = _shape_error(samples, self._is_inverse)
        warnings: tuple[str, ...] = ()
        if settings.prediction_kind is None and not self._is_inverse and error > _MARGIN.bad:
            warnings = self._refuse_inverse(samples, error)
        if settings.prediction_window is None:
            self._refuse_windows(samples)
        self._refuse_unmasked(samples)
        if self._moves:
            self._refuse_text_order()
        if is_metric and settings.prediction_scale is None and not self._is_inverse:
            self._refuse_millimetres(samples)
        return warnings

    def _sample(self, number: int) -> Sample:
        bands = self._bands[number]
        prediction, truth = np.concatenate([bands[row] for row in sorted(bands)], 1, dtype=float)
        prediction[~np.isfinite(prediction) | (prediction == 0)] = np.nan
        return Sample(prediction, np.where(has_truth(truth, self._settings), truth, np.nan))

    def _refuse_other(self, default: Reading[list[Sample]], *rivals: Reading[list[Sample]]) -> None:
        def error(samples: list[Sample]) -> float:
            """A rival has to follow the truth, not just lie where the truth is flat."""
            found = _shape_error(samples, self._is_inverse)
            return found if samples is default.value or 2 * found < _flat_error(samples) else np.nan

        refuse_rivals(self._pairs.prediction.name, default, rivals, error, _MARGIN)

    def _refuse_inverse(self, samples: list[Sample], error: float) -> tuple[str, ...]:
        """Most scenes recede upwards, and so may a bad prediction downwards: ask for more."""
        flat = _flat_error(samples)
        if error <= flat:
            return ()
        name, measure = self._pairs.prediction.name, partial(_shape_error, samples)
        rival = Reading("as inverse depth", "--prediction-kind inverse-depth", True)
        default = Reading("as depth", "--prediction-kind depth", False)
        refuse_rivals(name, default, [rival], measure, _MARGIN._replace(close=flat / 3))
        if judge(default, [rival], measure, Margin(flat, 1, close=flat / 1.5)):
            advice = f"if it is inverse depth, give {rival.option}"
            return (f"{name} falls where the truth rises; {advice}",)
        return ()

    def _refuse_windows(self, samples: list[Sample]) -> None:
        pair = self._pairs[self._spread[0]]
        ratio = aspect_of(pair.layers[0].prediction.stack.shape) / aspect_of(pair.truth.stack.shape)
        if abs(ratio - 1) >= 1 / _SIDE:
            shown = {
                "whole": samples,
                "crop": [Sample(own, _centre(truth, ratio)) for own, truth in samples],
                "pad": [Sample(_centre(own, 1 / ratio), truth) for own, truth in samples],
            }
            self._refuse_other(
                *(Reading(it.description, it.option, shown[it.value]) for it in WINDOWS)
            )

    def _refuse_unmasked(self, samples: list[Sample]) -> None:
        """The truth's archive may have a `mask` of the pixels that it is valid at."""
        masked = []
        for number, (prediction, truth) in zip(self._spread, samples, strict=True):
            frame = self._pairs[number].truth
            if frame.stack.bare_mask is None or self._settings.prediction_window == "crop":
                return
            mask = frame.stack.bare_mask.open(frame.number)
            down, across = (-(-side // _SIDE) for side in mask.shape)
            rows = [mask.false_rows(n, n + 1)[0] for n in range(down // 2, mask.shape[0], down)]
            is_false = np.array([row[across // 2 :: across] for row in rows])
            masked.append(Sample(prediction, np.where(is_false, np.nan, truth)))
        self._refuse_other(*maskings(self._pairs, samples, masked))

    def _refuse_text_order(self) -> None:
        own = [self._sample(number) for number in self._moves]
        truths = [self._sample(number).truth for number in self._moves.values()]
        moved = [
            Sample(prediction, truth)
            for (prediction, _), truth in zip(own, truths, strict=True)
            if prediction.shape == truth.shape
        ]
        self._refuse_other(*orders(self._pairs, own, moved))

    def _refuse_millimetres(self, samples: list[Sample]) -> None:
        ratios = np.concatenate(
            [prediction / truth for prediction, truth in _paired(samples)] or [np.full(1, np.nan)]
        )
        ratio = float(np.median(ratios))
        rivals = [Reading("in millimetres", "--prediction-scale 1000", ratio / 1000)]
        if self._settings.truth_scale is None:
            rivals.append(Reading("against millimetres", "--truth-scale 1000", ratio * 1000))
        default, margin = (
            Reading("in metres", "--prediction-scale 1", ratio),
            _MARGIN._replace(close=45),
        )
        refuse_rivals(
            self._pairs.prediction.name, default, rivals, lambda it: 100 * abs(it - 1), margin
        )


def orders(frames: PairedFrames, own: Value, moved: Value) -> tuple[Reading[Value], Reading[Value]]:
    return (
        Reading("in the order of the frames' numbers", f"--pairing {frames.paired_by}", own),
        Reading("in text order (10 before 2)", "--pairing text-order", moved),
    )


def maskings(
    frames: PairedFrames, whole: Value, masked: Value
) -> tuple[Reading[Value], Reading[Value]]:
    return (
        Reading("against all of the truth", "a truth that has no mask", whole),
        Reading("within the truth's mask", f"--mask {frames.truth.name}", masked),
    )


def spread(numbers: list[int]) -> list[int]:
    places = np.linspace(0, len(numbers) - 1, min(len(numbers), _FRAMES))
    return [numbers[round(place)] for place in places]


def _centre(values: Array, aspect: float) -> Array:
    """Enlarged to the same size: the middle part, whose shape is `aspect` times as tall."""
    rows, columns = (
        (size / 2 + (np.arange(size) + 0.5 - size / 2) * min(share, 1)).astype(int)
        for size, share in zip(values.shape, (aspect, 1 / aspect), strict=True)
    )
    return values[rows][:, columns]


def _paired(samples: list[Sample]) -> Iterator[Sample]:
    for prediction, truth in samples:
        both = np.isfinite(prediction + truth)
        if np.count_nonzero(both) >= _FEWEST_PIXELS:
            yield Sample(prediction[both], truth[both])


def _shape_error(samples: list[Sample], is_inverse: bool) -> float:
    """The relative error in percent, after a rising line has matched the middle and the spread."""
    errors = []
    for prediction, truth in _paired(samples):
        target = 1 / truth if is_inverse else truth
        (low, middle, high), (true_low, true_middle, true_high) = map(
            _deciles, (prediction, target)
        )
        slope = (true_high - true_low) / (high - low) if high > low else 0.0
        fitted = true_middle + slope * (prediction - middle)
        errors.append(np.minimum(np.abs(fitted / target - 1), 1).mean())
    return 100 * float(np.mean(errors)) if errors else np.nan


def _flat_error(samples: list[Sample]) -> float:
    return _shape_error([Sample(0 * prediction, truth) for prediction, truth in samples], False)


def _deciles(values: Array) -> Array:
    """The first, the fifth and the ninth."""
    return np.sort(values)[len(values) * np.array([1, 5, 9]) // 10]


def refuse_world_points(stored: Map) -> None:
    """Stop if a camera elsewhere sees the points at their pixels, but none at the origin."""
    if not stored.has_points or stored.camera_from_world is not None or min(stored.shape) < _GRID:
        return
    points, pixels = _grid(stored)
    if len(points) < 4 * _GRID:
        return
    with np.errstate(all="ignore"):
        at_origin = _error_at_origin(points, pixels)
        if at_origin > _OFF_THEIR_PIXELS and at_origin > _FAR_NEARER * _least_error(points, pixels):
            doubt = InputError(
                stored.name,
                "holds points in the world's frame, not the camera's, so their z is no depth; "
                "save them in an .npz as points beside camera_poses, or insist on z with "
                "--prediction-kind depth",
            )
            refuse_ambiguous(doubt)


def is_seen_from_origin(stored: Map) -> bool:
    """Whether a camera at the origin sees a map's points at their pixels."""
    points, pixels = _grid(stored)
    with np.errstate(all="ignore"):
        return len(points) >= 4 * _GRID and _error_at_origin(points, pixels) < _OFF_THEIR_PIXELS


def _grid(stored: Map) -> tuple[Array, Array]:
    """Points (n, 3), and their pixels (n, 2) as shares of the image."""
    shares = (np.arange(_GRID) + 0.5) / _GRID
    rows, columns = ((shares * side).astype(int) for side in stored.shape)
    points = np.concatenate([stored.stored_rows(row, row + 1)[0, columns] for row in rows.tolist()])
    pixels = np.stack(np.meshgrid(columns / stored.shape[1], rows / stored.shape[0]), -1)
    usable = (np.abs(points.astype(float)) < 1e9).all(axis=1) & (points[:, 2] != 0)
    return points[usable].astype(float), pixels.reshape(-1, 2)[usable] - 0.5


def _error_at_origin(points: Array, pixels: Array) -> float:
    """For a camera that looks along z, with any focal lengths and centre."""
    x, y, z = points.T
    misses = _misses(x, z, pixels[:, 0]), _misses(y, z, pixels[:, 1])
    return float(np.median(np.hypot(*misses)))


def _misses(lateral: Array, z: Array, pixels: Array) -> Array:
    """Of the line `pixel = focal · lateral / z + centre`, fitted again to its better half so that
    stray points do not tilt it.
    """
    kept, terms = np.ones(len(z), bool), np.c_[lateral, z]
    for _ in range(_TRIMMINGS):
        line = np.linalg.lstsq(terms[kept], (pixels * z)[kept], None)[0]
        misses = np.abs(terms @ line / z - pixels)
        kept = misses <= np.median(misses)
    return misses


def _least_error(points: Array, pixels: Array) -> float:
    """For any camera, by the direct linear transform. NaN for a plane, which many cameras fit."""
    centred = points - points.mean(axis=0)
    extents = np.linalg.svd(centred, compute_uv=False)
    if not extents[2] > 1e-3 * extents[0]:
        return np.nan
    scene = np.c_[centred / centred.std(), np.ones(len(points))]
    across = np.c_[scene, 0 * scene, -pixels[:, :1] * scene]
    down = np.c_[0 * scene, scene, -pixels[:, 1:] * scene]
    camera = np.linalg.svd(np.r_[across, down], full_matrices=False)[2][-1].reshape(3, 4)
    seen = scene @ camera.T
    return float(np.median(np.hypot(*(seen[:, :2] / seen[:, 2:] - pixels).T)))
