"""Voxel keys. Sorting them brings each voxel's points together.

From the top, a key holds: whether the voxel is on the tile's border, the voxel's number, the
state, and (for records that stand for several points) their count less one.
"""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.compiled.lanes import (
    LANES,
    convert,
    floor,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from streameval.engine.search.leaves import leaf_points

ONE = 1 << 32  # a share of 1 in fixed point; float64 sums 2²¹ of them exactly
RECORD = 5  # a cell's x, y and z, a state, and a count
WEIGHT_BITS = 24


@kernel
def encode(
    points: Array,
    states: Array,
    per_metre: Any,
    shift: Any,
    cells: Array,
    layout: Array,
    keys: Array,
) -> None:
    """`cells` has the cells at the corners of the points' box, and of the tile's region."""
    box, region = cells[0], cells[1]
    for leaf in range(len(keys) // LANES):
        x, y, z = leaf_points(points, leaf)
        x, y, z = x * per_metre + shift, y * per_metre + shift, z * per_metre + shift
        x, y, z = floor(x), floor(y), floor(z)
        inside = (x > region[0]) & (y > region[1]) & (z > region[2])
        inside = inside & (x < region[3]) & (y < region[4]) & (z < region[5])
        voxel = convert(x - box[0], keys.dtype) * layout[0] + convert(y - box[1], keys.dtype)
        voxel = voxel * layout[1] + convert(z - box[2], keys.dtype)
        key = voxel << layout[2] | convert(load(states, LANES * leaf), keys.dtype)
        store(keys, LANES * leaf, where(inside, key, key + layout[3]))


@kernel
def decode(keys: Array, box: Array, layout: Array, records: Array) -> int:
    """One record for each run of equal border keys."""
    count = 0
    for position in range(len(keys)):
        if position and keys[position] == keys[position - 1]:
            records[count - 1, 4] += 1
            continue
        key, record = keys[position] - layout[3], records[count]
        column, z = divmod(key >> layout[2], layout[1])
        x, y = divmod(column, layout[0])
        record[0], record[1], record[2] = box[0] + x, box[1] + y, box[2] + z
        record[3], record[4] = key & ((1 << layout[2]) - 1), 1
        count += 1
    return count


@kernel
def sum_shares(
    keys: Array, weight_bits: int, state_bits: int, tables: Array, totals: Array
) -> None:
    """Per tolerance: the voxels' summed shares, their number, and the points passed and counted.

    Each lane is one tolerance, and `tables` has what each state adds to them.
    """
    voxel_shift = weight_bits + state_bits
    for group in range(len(tables)):
        table = tables[group]
        passed = counted = nothing = repeat(np.int32(0))
        shares = voxels = all_passed = all_counted = repeat(0.0)
        for position in range(len(keys)):
            key = int(keys[position])
            state = key >> weight_bits & ((1 << state_bits) - 1)
            passes, counts = load(table, 2 * LANES * state), load(table, 2 * LANES * state + LANES)
            if weight_bits:
                weight = (key & ((1 << weight_bits) - 1)) + 1
                passes, counts = passes * weight, counts * weight
            passed, counted = passed + passes, counted + counts
            if position + 1 == len(keys) or (keys[np.uint64(position + 1)] ^ key) >> voxel_shift:
                good, seen = convert(passed, np.float64), convert(counted, np.float64)
                shares = shares + floor(good * ONE / maximum(seen, 1) + 0.5)
                voxels = voxels + minimum(seen, 1)
                all_passed, all_counted = all_passed + good, all_counted + seen
                passed = counted = nothing
        store(totals[0], LANES * group, shares)
        store(totals[1], LANES * group, voxels)
        store(totals[2], LANES * group, all_passed)
        store(totals[3], LANES * group, all_counted)
