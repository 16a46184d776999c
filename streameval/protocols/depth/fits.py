"""Fitting a prediction to the truth: `truth ≈ scale · prediction + shift`."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.spool import Block, Spool
from streameval.engine.statistics.selection import select
from streameval.protocols.depth import kernels
from streameval.protocols.depth.settings import DepthSettings

_REWEIGHTINGS = 10
_MOST_CUTS = 200
_ADAM_STEPS, _ADAM_RATE, _ADAM_DECAYS, _ADAM_STEADY = 1000, 1e-4, (0.9, 0.999), 1e-6
_STEPS_AHEAD = 16  # to the middle of a box: larger boxes are rarer, but leave more pixels unsettled
_LEAST_REACH = 1e-6
_MOST_COPIED = 1 << 20  # unsettled pixels; a block that has spilled is slow to map at every step
_Corner = tuple[float, float]


@dataclass(frozen=True, slots=True)
class PixelPairs:
    """Pairs of prediction and truth, in blocks of shape (2, n + 16)."""

    session: Session
    spool: Spool
    blocks: list[Block]

    @property
    def count(self) -> int:
        return sum(block.shape[1] - LANES for block in self.blocks)

    def each(self, visit: Callable[[Array, Array, int], Any]) -> list[Any]:
        def task(block: Block) -> Any:
            prediction, truth = self.spool.view(block)
            return visit(prediction, truth, len(truth) - LANES)

        return self.session.each(task, self.blocks)

    def totals(self, kernel: Callable[..., None], *parameters: Any) -> list[float]:
        def visit(prediction: Array, truth: Array, count: int) -> Array:
            sums = np.zeros((6, LANES))
            kernel(prediction, truth, count, *parameters, sums)
            return sums.sum(axis=1)

        return np.sum(self.each(visit), axis=0).tolist()


@dataclass(frozen=True, slots=True)
class DepthFit:
    scale: float = 1.0
    shift: float = 0.0


def fit_pixels(pixels: PixelPairs, settings: DepthSettings) -> DepthFit:
    """A prediction so near to zero that float32 cannot hold its fit is left as it is."""
    with np.errstate(over="ignore", invalid="ignore"):
        fit = _fit(pixels, settings)
        return (
            fit if np.isfinite(np.array([fit.scale, fit.shift], np.float32)).all() else DepthFit()
        )


def _fit(pixels: PixelPairs, settings: DepthSettings) -> DepthFit:
    if settings.align == "none" or not pixels.count:
        return DepthFit()
    if settings.align == "median":
        return _median_ratio(pixels, lower=settings.middle == "lower")
    if settings.align == "scale":
        return _robust_scale(pixels, settings.truth_scale or 1.0)
    if settings.align == "scale-shift-adam":
        return _adam(pixels, _median_ratio(pixels, lower=True).scale)
    line, centre, spread = _least_squares(pixels, settings.align == "least-squares-inverse")
    if settings.align == "scale-shift":
        return _least_absolute(pixels, line, centre, spread)
    return line


def _median_ratio(pixels: PixelPairs, lower: bool) -> DepthFit:
    """Of two middle values, CUT3R takes the lower, and robustmvd their mean."""
    count = pixels.count
    ranks = [(count - 1) // 2, (count - lower) // 2]

    def median(side: int) -> np.float32:
        def sweep(visit: Callable[[Array], None]) -> None:
            pixels.each(lambda prediction, truth, size: visit((prediction, truth)[side][:size]))

        return np.float32(sum(select(sweep, np.float32, count, ranks)) / 2)

    prediction, truth = median(0), median(1)
    return DepthFit(float(truth) / float(prediction)) if prediction else DepthFit()


def _robust_scale(pixels: PixelPairs, steps: float) -> DepthFit:
    """CUT3R's `scale`: ten rounds of reweighting, from the ratio of the means."""
    prediction_sum, truth_sum, *_ = pixels.totals(kernels.moments, False, 0.0)
    mean = float(np.float32(prediction_sum / pixels.count))
    scale = truth_sum / pixels.count / mean if mean else 1.0
    for _ in range(_REWEIGHTINGS):
        above, below, *_ = pixels.totals(kernels.reweighted, scale, float(steps))
        scale = above / below if below else scale
    return DepthFit(max(scale, 1e-3))


def _adam(pixels: PixelPairs, scale: float) -> DepthFit:
    """MonST3R's: Adam's steps on the L1 error, in float32. They mostly end short of the optimum."""
    fit, step = np.array([scale, 0], np.float32), np.zeros(2)
    mean, square, before = np.zeros(2), np.zeros(2), np.inf
    (decay, square_decay), strides = _ADAM_DECAYS, deque([_ADAM_RATE], _STEPS_AHEAD)
    near: _NearbyError | None = None
    for number in range(1, _ADAM_STEPS + 1):
        reach = (_STEPS_AHEAD + 2) * max(strides) + _LEAST_REACH
        if near is None or not near.covers(fit) or near.box.reach > 4 * reach:
            scale, shift = (fit + _STEPS_AHEAD * step).tolist()
            near = _NearbyError(pixels, kernels.FitBox(scale, shift, reach))
        loss, slopes = near.at(*fit.tolist())
        mean += (1 - decay) * (slopes - mean)
        square += (1 - square_decay) * (slopes * slopes - square)
        size = np.sqrt(square / (1 - square_decay**number)) + 1e-8
        step = -_ADAM_RATE * mean / (1 - decay**number) / size
        fit = (fit + step).astype(np.float32)
        strides.append(float(np.abs(step).max()))
        if abs(before - loss) < _ADAM_STEADY:
            break
        before = loss
    return DepthFit(*fit.tolist())


class _NearbyError:
    """The L1 error of the fits in a box. It is linear in the pixels whose errors keep their sign
    there, so only the few others are read again. It reorders the pixels of each block.
    """

    def __init__(self, pixels: PixelPairs, box: kernels.FitBox) -> None:
        most = _MOST_COPIED // len(pixels.blocks)

        def settle(prediction: Array, truth: Array, count: int) -> tuple[Array, int, Array | None]:
            sums = np.zeros((3, LANES))
            left = kernels.settle(prediction, truth, count, box, sums)
            ends = prediction[: left + LANES], truth[: left + LANES]
            return sums, left, np.array(ends) if left + LANES <= most else None

        sums, counts, copies = zip(*pixels.each(settle), strict=True)
        self.box, self._pixels, self._settled = box, pixels, np.sum(sums, axis=(0, 2))
        self._unsettled = list(zip(pixels.blocks, counts, copies, strict=True))

    def covers(self, fit: Array) -> bool:
        return bool(np.abs(fit - np.array(self.box[:2])).max() <= self.box.reach)

    def at(self, scale: float, shift: float) -> tuple[float, Array]:
        """The error, and its slopes by scale and by shift."""
        sums = np.empty((len(self._unsettled), 3, LANES))

        def add(number: int) -> None:
            block, count, copy = self._unsettled[number]
            pairs = self._pixels.spool.view(block) if copy is None else copy
            kernels.absolute_error(pairs[0], pairs[1], count, scale, shift, sums[number])

        self._pixels.session.each(add, range(len(sums)))
        totals, (by_scale, by_shift, by_truth) = sums.sum(axis=(0, 2)), self._settled
        loss = totals[0] + scale * by_scale + shift * by_shift - by_truth
        return float(loss), totals[1:] + self._settled[:2]


def _least_squares(pixels: PixelPairs, inverse: bool) -> tuple[DepthFit, float, float]:
    """The fit, and the prediction's mean and mean absolute deviation."""
    count = pixels.count
    centre = pixels.totals(kernels.moments, inverse, 0.0)[0] / count
    x, y, xx, xy, deviation, _ = pixels.totals(kernels.moments, inverse, centre)
    xx, xy = xx - x * x / count, xy - x * y / count
    if inverse and not deviation and not centre:  # no prediction at all: the originals fit nothing
        return DepthFit(0.0, 0.0), centre, 0.0
    if xx <= 1e-18 * count * centre * centre:  # a constant prediction
        return DepthFit(0.0, y / count), centre, 0.0
    scale = xy / xx
    shift = (y - scale * x) / count - scale * centre
    return DepthFit(scale, shift), centre, deviation / count


def _least_absolute(pixels: PixelPairs, start: DepthFit, centre: float, spread: float) -> DepthFit:
    """The true L1 optimum, by cutting planes: each slope rules out half of what is left.

    A candidate (u, v) changes the start by `u · (x - centre) / spread + v`.
    """
    per_spread = 1 / spread if spread else 0.0

    def line(u: float, v: float) -> tuple[float, float]:
        return start.scale + u * per_spread, start.shift + v - u * per_spread * centre

    def loss_and_slopes(u: float, v: float) -> tuple[float, float, float]:
        loss, by_scale, by_shift, *_ = pixels.totals(kernels.absolute_error, *line(u, v))
        return loss, (by_scale - centre * by_shift) * per_spread, by_shift

    # The optimum's mean error is at most the start's, which bounds how far off it can be.
    reach = 4 * loss_and_slopes(0.0, 0.0)[0] / pixels.count
    corners = [(-reach, -reach), (reach, -reach), (reach, reach), (-reach, reach)]
    best = np.inf, 0.0, 0.0
    for _ in range(_MOST_CUTS):
        u, v = _centroid(corners)
        loss, du, dv = loss_and_slopes(u, v)
        best = min(best, (loss, u, v))
        heights = [du * (a - u) + dv * (b - v) for a, b in corners]
        if -min(heights) <= 1e-14 * loss + 1e-300:
            break
        corners = _below(corners, heights)
    return DepthFit(*line(*best[1:]))


def _centroid(corners: list[_Corner]) -> _Corner:
    first = np.array(corners[0])
    a, b = np.array(corners[1:-1]) - first, np.array(corners[2:]) - first
    areas = np.abs(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]) + 1e-300
    u, v = first + areas / areas.sum() @ (a + b) / 3
    return float(u), float(v)


def _below(corners: list[_Corner], heights: list[float]) -> list[_Corner]:
    """The part of a convex polygon where a linear function, given at its corners, is negative."""
    kept = []
    for number, ((u, v), height) in enumerate(zip(corners, heights, strict=True)):
        (before_u, before_v), before = corners[number - 1], heights[number - 1]
        if (before < 0) != (height < 0):
            share = before / (before - height)
            kept.append((before_u + share * (u - before_u), before_v + share * (v - before_v)))
        if height < 0:
            kept.append((u, v))
    return kept
