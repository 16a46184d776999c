"""Keys, which say in which voxel of a tile a point lies, and in what state.

From the top, a key holds: whether the voxel is on the tile's border, its cell counted from the
corner of the tile's box, and the state.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import LANES, Lanes, bits, convert, floor, load, store, where
from streameval.engine.search.leaves import leaf_count, leaf_points
from streameval.engine.search.tree import DEPTH, Tree, child

STATE_BITS, STATE_MASK = 8, 255
ON_BORDER = 1 << 62
FURTHEST_CELL = np.float32(1e38)  # cells beyond it, even infinite ones, count as this one
_EXACT_IN_FLOAT32 = 24  # bits


class Grid(NamedTuple):
    """Both are float32."""

    per_metre: Any
    shift: Any  # in cells


class Layout(NamedTuple):
    corner: tuple[Any, Any, Any]  # the lowest cell
    x_shift: int  # in bits, as is the next; z comes right above the state
    y_shift: int
    fits: bool  # not if strays make the box too large to number its voxels


@inlined
def layout_of(tree: Tree, grid: Grid) -> Layout:
    left, front, bottom, right, back, top = child(tree.nodes, tree.levels[DEPTH], 0)
    x, x_bits = _span(left, right, grid)
    y, y_bits = _span(front, back, grid)
    z, z_bits = _span(bottom, top, grid)
    y_shift = STATE_BITS + z_bits
    fits = y_shift + y_bits + x_bits <= 62 and max(x_bits, y_bits, z_bits) <= _EXACT_IN_FLOAT32
    return Layout((x, y, z), y_shift + y_bits, y_shift, fits)


@inlined
def _span(low: Any, high: Any, grid: Grid) -> tuple[Any, int]:
    """The first cell, and the bits that it takes to count from there to the last."""
    first, last = _cell(low, grid), _cell(high, grid)
    is_clipped, needed = max(-first, last) >= FURTHEST_CELL, 0
    while needed <= _EXACT_IN_FLOAT32 and (is_clipped or last - first >= 1 << needed):
        needed += 1
    return first, needed


@inlined
def encode(
    tree: Tree,
    states: Array,
    unobserved: int,
    region: Array,
    grid: Grid,
    layout: Layout,
    keys: Array,
) -> int:
    """Returns the number of keys: leaves that are all unobserved get none."""
    count, (left, front, bottom) = 0, layout.corner
    low = _cell(region[0], grid), _cell(region[1], grid), _cell(region[2], grid)
    high = _cell(region[3], grid), _cell(region[4], grid), _cell(region[5], grid)
    for leaf in range(leaf_count(tree.size)):
        state = load(states, LANES * leaf)
        if bits(state == unobserved) == (1 << LANES) - 1:
            continue
        x, y, z = leaf_points(tree.points, leaf)
        x, y, z = _cells(x, grid), _cells(y, grid), _cells(z, grid)
        inside = (x > low[0]) & (y > low[1]) & (z > low[2])
        inside = inside & (x < high[0]) & (y < high[1]) & (z < high[2])
        key = _whole(x - left) << layout.x_shift | _whole(y - front) << layout.y_shift
        key = key | _whole(z - bottom) << STATE_BITS | convert(state, np.int64)
        store(keys, count, where(inside, key, key | ON_BORDER))
        count += min(LANES, tree.size - LANES * leaf)
    return count


@inlined
def cell_of(key: int, layout: Layout) -> tuple[Any, Any, Any]:
    x = (key & (ON_BORDER - 1)) >> layout.x_shift
    y = (key & ((1 << layout.x_shift) - 1)) >> layout.y_shift
    z = (key & ((1 << layout.y_shift) - 1)) >> STATE_BITS
    return layout.corner[0] + x, layout.corner[1] + y, layout.corner[2] + z


@inlined
def join_runs(keys: Array, weights: Array) -> int:
    """Make each run of equal keys one key and its length. Returns their number."""
    if not len(keys):
        return 0
    runs, length, before = 0, 0, keys[0]
    for position in range(len(keys)):
        key = keys[position]
        is_new = key != before
        runs, length, before = runs + is_new, 1 if is_new else length + 1, key
        keys[np.uint64(runs)], weights[np.uint64(runs)] = key, length
    return runs + 1


@inlined
def _cells(coordinates: Lanes, grid: Grid) -> Lanes:
    return floor(coordinates * grid.per_metre + grid.shift)


@inlined
def _cell(coordinate: Any, grid: Grid) -> Any:
    return np.floor(coordinate * grid.per_metre + grid.shift)


@inlined
def _whole(number: Lanes) -> Lanes:
    """By way of 32 bits, for which every processor has an instruction."""
    return convert(convert(number, np.int32), np.int64)
