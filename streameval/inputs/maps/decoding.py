"""A data set's own encoding and masks, applied to its depth maps."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.datasets.presets import DepthSensor, Preset
from streameval.errors import InputError
from streameval.formats.files import suffix
from streameval.formats.maps.co3d import co3d_depth, co3d_details
from streameval.formats.maps.stack import Map, Stack
from streameval.formats.png import png_size, read_mask

_MOST_METRES = 100  # that the median depth of a room or a street could be
_SATURATED = 65535
_PROJECTING_BYTES = 96  # for each pixel


def decoded(stack: Stack, data: Preset) -> Stack:
    """Its maps as depth, in the data set's units, and 0 where it masks them."""
    if data.sensor and stack.name.lower().endswith(data.sensor.ending):
        return _in_colour_camera(stack, data.sensor, data.scale or 1)
    mask = _mask_of(stack.name, data)
    is_packed = data.half_float and (
        suffix(stack.name) == ".png" or stack.open(0).values.dtype.kind != "f"
    )
    if not mask and not is_packed:
        return stack

    def open_decoded(number: int) -> Map:
        stored = stack.open(number)
        depth = co3d_depth(stored) if is_packed else stored.rows()
        if mask:
            depth = np.where(_eroded(_valid(mask, stored), data.erosion), depth, 0)
        return Map(stored.name, depth)

    held = 12 * stack.shape[0] * stack.shape[1] + (png_size(mask)[1] if mask else 0)
    return replace(stack, open=open_decoded, opening_bytes=stack.opening_bytes + held)


def _in_colour_camera(stack: Stack, sensor: DepthSensor, scale: float) -> Stack:
    def open_projected(number: int) -> Map:
        stored = stack.open(number)
        return Map(stored.name, _projected(stored.rows(), sensor, scale))

    held = _PROJECTING_BYTES * stack.shape[0] * stack.shape[1]
    return replace(stack, open=open_projected, opening_bytes=stack.opening_bytes + held)


def _projected(depth: Array, sensor: DepthSensor, scale: float) -> Array:
    """Each pixel takes the nearest point that lands on it, and is 0 if none does.

    Points are rounded to pixels and to whole units as SimpleRecon rounds them.
    """
    height, width = depth.shape
    rows, columns = np.nonzero((depth > 0) & (depth < _SATURATED))
    z = depth[rows, columns].astype(np.float32) / np.float32(scale)
    x = (columns + 0.5 - width / 2) / sensor.focal * z
    y = (rows + 0.5 - height / 2) / sensor.focal * z
    x, y, z = (a * x + b * y + c * z.astype(float) + d for a, b, c, d in sensor.colour_from_sensor)
    columns = np.rint(x / z * sensor.colour_focal + width / 2).astype(np.int64)
    rows = np.rint(y / z * sensor.colour_focal + height / 2).astype(np.int64)
    seen = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    nearest = np.full(depth.size, np.inf, np.float32)
    np.minimum.at(nearest, (rows * width + columns)[seen], z[seen].astype(np.float32))
    nearest *= np.float32(scale)
    return np.where(nearest < _SATURATED, nearest, 0).astype(depth.dtype).reshape(depth.shape)


def units_per_metre(truth: Stack, data: Preset) -> float | None:
    """A data set's scale is that of its integers. Floats are metres, unless plainly too large."""
    if data.scale in (None, 1) or data.in_millimetres or suffix(truth.name) == ".png":
        return data.scale
    for number in range(truth.count):
        stored = truth.open(number)
        if stored.values.dtype.kind != "f":
            return data.scale
        if stored.has_points:
            break
        rows = range(0, stored.shape[0], 1 + stored.shape[0] // 64)
        depths = np.concatenate(
            [stored.rows(n, n + 1)[0, :: 1 + stored.shape[1] // 999] for n in rows]
        )
        if len(depths := depths[np.isfinite(depths) & (depths > 0)]):
            # The sets with small scales span a kilometre, so there only whole numbers tell.
            can_tell = (data.scale or 1) > _MOST_METRES or (depths == np.rint(depths)).all()
            return data.scale if can_tell and np.median(depths) > _MOST_METRES else 1.0
    return 1.0


def side_files(path: FilePath, data: Preset) -> list[Path]:
    """What else is read for a depth map."""
    annotations = co3d_details(path).annotations if data.half_float else None
    return [extra for extra in (annotations, _mask_of(path, data)) if extra]


def _mask_of(path: FilePath, data: Preset) -> Path | None:
    if data.half_float:
        return co3d_details(path).mask
    if data.masks and (folder := Path(path).absolute().parent.parent / data.masks).is_dir():
        return folder / f"{Path(path).stem}.png" if Path(path).is_file() else None
    return None


def _valid(mask: Path, depth: Map) -> Array:
    """A mask may be the same picture at another size, as DTU's are."""
    values = read_mask(mask)
    (height, width), (rows, columns) = values.shape, depth.shape
    if abs(height * columns / (width * rows) - 1) > 0.01:
        raise InputError(mask, f"differs in shape from {depth.name}")
    valid = values > values.max() // 2
    return valid[np.arange(rows) * height // rows][:, np.arange(columns) * width // columns]


def _eroded(valid: Array, side: int) -> Array:
    """By a square, as by OpenCV: an even side reaches further back, and the border erodes none."""
    for _ in range(2 * (side > 1)):
        padded = np.pad(valid, [(side // 2, (side - 1) // 2), (0, 0)], constant_values=True)
        valid = reduce(np.logical_and, (padded[n : n + len(valid)] for n in range(side))).T
    return valid
