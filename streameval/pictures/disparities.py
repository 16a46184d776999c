"""The two-view benchmark's pictures, under its file names."""

from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import VISIBLE
from streameval.formats.outputs import Outputs
from streameval.formats.png import png_bytes

THRESHOLDS = {"bad_1_0": 1.0, "bad_0_5": 0.5, "bad_2_0": 2.0, "bad_4_0": 4.0}
_SATURATION = 5.0  # pixels
# KITTI's ramp walks the corners of the colour cube, evenly in luminance.
_RAMP = 255 * np.array(
    [(0, 0, 0), (0, 0, 1), (1, 0, 0), (1, 0, 1), (0, 1, 0), (0, 1, 1), (1, 1, 0), (1, 1, 1)]
)
_NO_TRUTH = 0, 0, 255


def write_pictures(
    outputs: Outputs,
    folder: Path,
    with_errors: bool,
    estimate: Array,
    truth: Array,
    mask: Array | None,
    errors: Array,
) -> None:
    """`errors` are signed, and NaN where there is no estimate."""
    known = np.isfinite(truth)
    low, high = float(truth[known].min()), float(truth[known].max())
    shown = np.where(np.isfinite(estimate), estimate.astype(float), low)
    share = (shown - low) / max(high - low, 1e-9)
    stops = _RAMP @ [0.299, 0.587, 0.114] / 255
    ramp = np.stack([np.interp(share, stops, channel) for channel in _RAMP.T], axis=-1)
    outputs.write(folder / "reconstruction.png", png_bytes(ramp))
    if not with_errors:
        return
    occluded = np.zeros_like(known) if mask is None else mask != VISIBLE

    def write(name: str, grey: Array, tinted: bool) -> None:
        pixels = np.repeat(np.nan_to_num(grey)[..., None], 3, axis=-1)
        pixels[occluded & tinted, 1:] = 0
        pixels[~known] = _NO_TRUTH
        outputs.write(folder / f"{name}.png", png_bytes(pixels))

    for name, size in THRESHOLDS.items():
        write(name, np.where(np.abs(errors) <= size, 255, 128 * occluded), tinted=False)
    scaled = (errors / _SATURATION).clip(-1, 1)
    write("abs_errors", 255 * (1 - np.abs(scaled)), tinted=True)
    write("sgn_errors", 127.5 * (1 + scaled), tinted=True)
