"""Small pictures of where the errors are, for reports."""

import numpy as np

from streameval.aliases import Array
from streameval.formats.png import png_bytes
from streameval.results import Preview

# Told apart with any colour vision.
GOOD, BAD, UNKNOWN, BLANK = np.array([(0, 140, 149), (222, 84, 20), (190, 194, 204), (255,) * 3])
LONGEST_SIDE = 420
_MOST_VERTICES = 400


def blend(badness: Array) -> Array:
    """Colours from good (0) to bad (1)."""
    return GOOD + badness.clip(0, 1)[..., None] * (BAD - GOOD)


def thumbnail_step(shape: tuple[int, ...]) -> int:
    return -(-max(shape) // LONGEST_SIDE)


def error_map(badness: Array, has_truth: Array, caption: str) -> Preview:
    """`badness` is NaN where there is no estimate.

    `caption` ends in the range of errors, as in ", 0 to 2 px", which the page draws as a scale.
    """
    shades = np.vstack([blend(np.linspace(0, 1, 17)), UNKNOWN, BLANK]).astype(np.uint8)
    levels = np.where(np.isnan(badness), 17, np.rint(16 * np.minimum(badness, 1)))
    return Preview(
        caption=caption, png=png_bytes(shades[np.where(has_truth, levels, 18).astype(int)])
    )


def trajectories(truth: Array, estimate: Array, caption: str) -> Preview:
    axes = np.delete(np.arange(3), np.argmin(np.ptp(truth, axis=0)))
    rows = np.linspace(0, len(truth) - 1, min(len(truth), _MOST_VERTICES)).astype(int)
    lines = {
        name: [(u, v) for u, v in (path[rows] - truth[0])[:, axes].round(4).tolist()]
        for name, path in [("truth", truth), ("estimate", estimate)]
    }
    return Preview(caption=caption, lines=lines)
