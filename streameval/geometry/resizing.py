"""Resampling maps between sizes, with pixel centres at half-integers.

The bicubic weights and sums are rounded as in OpenCV's x86 builds, because CUT3R's robust scale
magnifies a change in the last bit a thousandfold.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel

_CUBIC = -0.75  # OpenCV's and PyTorch's


def resized_rows(
    read: Callable[[int, int], Array],
    shape: tuple[int, int],
    target: tuple[int, int],
    rows: tuple[int, int],
    method: str,
) -> Array:
    """Some `rows` of a float32 map of `shape`, which `read` gives by rows, at the `target` size."""
    if shape == target:
        return read(*rows)
    sources, weights = (table[slice(*rows)] for table in _taps(shape[0], target[0], method))
    first = int(sources.min())
    source = read(first, int(sources.max()) + 1)
    out = np.empty((len(sources), target[1]), np.float32)
    stretched = np.empty((sources.shape[1], target[1]), np.float32)
    across = _taps(shape[1], target[1], method)
    _resize(source, sources - np.uint32(first), weights, *across, stretched, out)
    return out


@lru_cache(16)
def _taps(size: int, target: int, method: str) -> tuple[Array, Array]:
    """For each target pixel, the source pixels that it draws on, and their weights."""
    centres = 2 * np.arange(target)[:, None] + 1
    if method == "nearest" or size == target:
        return (centres * size // (2 * target)).astype(np.uint32), np.ones((target, 1), np.float32)
    place = centres * size / (2 * target) - 0.5
    offsets = np.arange(2) if method == "bilinear" else np.arange(-1, 3)
    x = np.abs((1 + (place % 1).astype(np.float32)).astype(np.float64) - 1 - offsets)
    inner = ((_CUBIC + 2) * x - (_CUBIC + 3)) * x * x + 1
    cubic = np.where(x <= 1, inner, _CUBIC * (((x - 5) * x + 8) * x - 4))
    weights = 1 - x if method == "bilinear" else cubic
    sources = (np.floor(place) + offsets).clip(0, size - 1)
    return sources.astype(np.uint32), weights.astype(np.float32)


@kernel
def _resize(
    source: Array,
    rows: Array,
    row_weights: Array,
    columns: Array,
    column_weights: Array,
    stretched: Array,
    out: Array,
) -> None:
    """Across first, then down. `stretched` is a ring of the source rows in use."""
    taps, newest = rows.shape[1], -1
    for row in range(len(out)):
        for tap in range(taps):
            if rows[row, tap] > newest:
                newest = rows[row, tap]
                _stretch(source[newest], columns, column_weights, stretched[newest % taps])
        _blend(stretched, rows[row], row_weights[row], out[row])


@inlined
def _stretch(source: Array, columns: Array, weights: Array, out: Array) -> None:
    taps = columns.shape[1]
    for column in range(len(out)):
        at, weight = columns[column], weights[column]
        value = weight[0] * source[at[0]]
        if taps > 1:
            value += weight[1] * source[at[1]]
        if taps > 2:
            value += weight[2] * source[at[2]] + weight[3] * source[at[3]]
        out[column] = value


@inlined
def _blend(ring: Array, rows: Array, weights: Array, out: Array) -> None:
    taps = len(rows)
    for column in range(len(out)):
        out[column] = 0
    for tap in range(0, taps, 2):
        other = min(tap + 1, taps - 1)
        a, b = ring[rows[tap] % taps], ring[rows[other] % taps]
        u, v = np.float64(weights[tap]), weights[other] if other > tap else np.float32(0)
        for column in range(len(out)):  # in float64, this rounds like a fused multiply-add
            out[column] += np.float32(u * a[column] + v * b[column])
