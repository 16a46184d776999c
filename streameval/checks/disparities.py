"""Other ways to read a disparity map: with another sign or scale, or upside down."""

import numpy as np

from streameval.aliases import Array
from streameval.checks.readings import Margin, Reading, refuse_rivals
from streameval.geometry.transforms import median

_SIDE = 64
_FEWEST_PIXELS = 200  # with fewer, a rival could fit by chance
_MARGIN = Margin(1.0, 4, " px")
_Pair = tuple[Array, Array]  # estimated and true values


def check_disparity(
    name: str, estimate: Array, truth: Array, scale: float | None, rows: str | None
) -> None:
    """Stop if another sign, scale or order of rows fits far better, unless the user stated it."""
    grid = tuple(slice(None, None, -(-side // _SIDE)) for side in truth.shape)
    own, flipped = (_paired(it[grid], truth[grid]) for it in (estimate, estimate[::-1]))
    if len(own[0]) < _FEWEST_PIXELS:
        return
    rivals = []
    if rows is None and len(flipped[0]) >= _FEWEST_PIXELS:
        option = "--estimate-rows upside-down"
        rivals.append(Reading("upside down", option, flipped, "--estimate-rows upright"))
    default = Reading("as it is", "", own)
    if scale is None:
        rivals += filter(None, [_rescaled(reading) for reading in (default, *rivals)])
    # A rival has to follow the truth, not just its level.
    margin = _MARGIN._replace(close=_error(median(own[1]), own[1]) / 2)
    refuse_rivals(name, default, rivals, lambda pair: _error(*pair), margin)


def _rescaled(reading: Reading[_Pair]) -> Reading[_Pair] | None:
    values, truth = reading.value
    factor = median(values / truth)
    factor = factor if abs(abs(factor) - 1) > 0.2 else np.sign(factor)
    if factor in (0, 1):
        return None
    # On a nearly flat truth, an estimate that is merely too high looks like one that is scaled.
    if factor > 0 and 2 * _error(values / factor, truth) * factor > _error(
        values - median(values - truth), truth
    ):
        return None
    words = "with its sign changed" if factor == -1 else f"as {factor:.3g} times the disparity"
    return Reading(
        f"{reading.description} and {words}" if reading.option else words,
        f"{reading.option} --estimate-scale {factor:.3g}".strip(),
        (values / factor, truth),
        f"{reading.default_option} --estimate-scale 1".strip(),
    )


def _paired(estimate: Array, truth: Array) -> _Pair:
    both = np.isfinite(estimate) & np.isfinite(truth) & (truth != 0)
    return estimate[both].astype(float), truth[both].astype(float)


def _error(estimate: Array | float, truth: Array) -> float:
    return median(np.abs(estimate - truth))
