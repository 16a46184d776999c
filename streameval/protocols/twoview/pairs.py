"""Finding and reading the disparity maps and masks of stereo pairs."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import OCCLUDED, VISIBLE
from streameval.errors import InputError
from streameval.formats.binary import numeric
from streameval.formats.files import files_in, suffix
from streameval.formats.maps.arrays import MAP_NAMES
from streameval.formats.maps.opening import only_map, open_map, open_maps
from streameval.formats.png import read_png
from streameval.inputs.items import (
    SINGLE,
    Finder,
    Items,
    first_match,
    is_folder,
    paired_items,
)
from streameval.protocols.twoview.settings import TwoviewSettings
from streameval.results import is_path, name_of

_SUFFIXES = (".pfm", ".npy", ".npz", ".png")
ARRAY_NAMES = tuple(dict.fromkeys(("disparity", "disp", *MAP_NAMES)))
_KITTI_SCALE = 256


class StereoPair(NamedTuple):
    """Each is a path or an array; the mask may be None."""

    estimate: Any
    truth: Any
    mask: Any


def find_pairs(
    estimate: Any, truth: Any, mask: Any, settings: TwoviewSettings
) -> Items[StereoPair]:
    def inside(folder: Path) -> Path | None:
        return first_match(folder, ["disp0GT.pfm"])

    def estimate_inside(folder: Path) -> Path | None:
        found = [path for path in files_in(folder, (".pfm", ".npy")) if path != inside(folder)]
        return found[0] if len(found) == 1 else None

    def mask_of(name: str, true_map: Any) -> Any:
        if mask is not None and name == SINGLE:
            return mask
        if mask is not None:
            if not is_folder(mask):
                raise InputError(truth, "holds several pairs, which cannot share one mask")
            return Path(mask, f"{name}.png")
        return first_match(Path(true_map).parent, ["mask0nocc.png"]) if is_path(true_map) else None

    finders = Finder(_SUFFIXES, estimate_inside), Finder(_SUFFIXES, inside)
    pairs = paired_items(estimate, truth, *finders, settings.subset, "disparity maps")
    return pairs.mapped(lambda name, pair: StereoPair(*pair, mask_of(name, pair.truth)))


def read_pair(pair: StereoPair, settings: TwoviewSettings) -> tuple[Array, Array, Array | None]:
    estimate = read_estimate(pair.estimate, settings)
    truth = _read_disparity(pair.truth, "truth")
    if not np.isfinite(truth).any():
        raise InputError(name_of(pair.truth, "truth"), "has no finite disparity")
    mask = None if pair.mask is None else _read_mask(pair.mask)
    _require_size_of(truth, name_of(pair.estimate, "estimate"), estimate)
    if mask is not None:
        _require_size_of(truth, name_of(pair.mask, "mask"), mask)
        if _are_swapped(estimate, truth, mask):
            raise InputError(
                name_of(pair.estimate, "estimate"),
                "fits the mask and the truth does not; are they swapped? The estimate comes first",
            )
    return estimate, truth, mask


def _require_size_of(truth: Array, name: str, values: Array) -> None:
    if values.shape != truth.shape:
        size, true_size = ("×".join(map(str, one.shape[::-1])) for one in (values, truth))
        raise InputError(name, f"is {size} pixels, but the truth is {true_size}")


def _are_swapped(estimate: Array, truth: Array, mask: Array) -> bool:
    """The mask is 0 exactly where the truth has no value."""
    if not np.isfinite(truth[mask == 0]).any():
        return False
    return np.array_equal(np.isfinite(estimate), mask > 0)


def read_estimate(source: Any, settings: TwoviewSettings) -> Array:
    """In pixels, with its top row first."""
    values = _read_disparity(source, "estimate")
    if settings.estimate_scale:
        with np.errstate(all="ignore"):
            values /= np.float32(settings.estimate_scale)
        values[np.isinf(values)] = np.inf  # the format's mark of a missing value keeps its sign
    return values[::-1] if settings.estimate_rows == "upside-down" else values


def _read_disparity(source: Any, role: str) -> Array:
    """float32, and not finite where there is no value."""
    name = name_of(source, role)
    stored = only_map(open_maps(source, name, names=ARRAY_NAMES))
    if stored.has_points:
        raise InputError(name, "has three channels; a disparity map has one")
    values = stored.rows()
    if is_path(source) and suffix(source) == ".png":
        if values.itemsize != 2:
            raise InputError(
                name, "is an 8-bit PNG, such as a mask; disparity needs 16 bits or a PFM"
            )
        return np.where(values > 0, values / np.float32(_KITTI_SCALE), np.float32(np.inf))
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _read_mask(mask: Any) -> Array:
    name = name_of(mask, "mask")
    if is_path(mask):
        values = read_png(mask) if suffix(mask) != ".npy" else open_map(mask).rows()
    else:
        values = numeric(np.ma.filled(mask, 0), name)
    if values.dtype == bool:
        return np.where(values, VISIBLE, OCCLUDED)
    if values.size and (values.max() > VISIBLE or values.max() not in (0, OCCLUDED, VISIBLE)):
        raise InputError(name, "is not a mask: expected 255 visible, 128 occluded and 0 no truth")
    return values
