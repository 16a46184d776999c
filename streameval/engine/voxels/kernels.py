"""Voxel keys. Sorting them brings each voxel's points together.

From the top, a key holds: whether the voxel is on the tile's border, the voxel's number, the
state, and (for records that stand for several points) their count less one.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.compiled.lanes import (
    LANES,
    bits,
    convert,
    floor,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from streameval.engine.search.leaves import leaf_count, leaf_points

ONE = 1 << 32  # a share of 1 in fixed point; float64 sums 2²¹ of them exactly
RECORD = 5  # numbers: a cell's x, y and z, and these two
STATE, COUNT = 3, 4
WEIGHT_BITS = 24


class KeyLayout(NamedTuple):
    """Voxels are numbered through a tile's box, z fastest."""

    y_cells: int
    z_cells: int
    state_bits: int
    unobserved: int  # the state that adds nothing
    on_border: int  # added to the key of a border voxel, and more than any other key


class Totals(NamedTuple):
    """Each has a number per tolerance."""

    shares: Array  # summed over voxels, in units of 1 / ONE
    voxels: Array
    passed: Array  # points, as is the next
    counted: Array


@kernel
def encode(
    size: int,
    points: Array,
    states: Array,
    per_metre: Any,
    shift: Any,
    box: Array,
    region: Array,
    layout: KeyLayout,
    keys: Array,
) -> int:
    """`box` and `region` are the cells at the corners of the points' box and the tile's region.

    Returns the number of keys: leaves that are all unobserved get none.
    """
    count = 0
    for leaf in range(leaf_count(size)):
        state = load(states, LANES * leaf)
        if bits(state == layout.unobserved) == (1 << LANES) - 1:
            continue
        x, y, z = leaf_points(points, leaf)
        x, y, z = x * per_metre + shift, y * per_metre + shift, z * per_metre + shift
        x, y, z = floor(x), floor(y), floor(z)
        inside = (x > region[0]) & (y > region[1]) & (z > region[2])
        inside = inside & (x < region[3]) & (y < region[4]) & (z < region[5])
        voxel = convert(x - box[0], keys.dtype)
        voxel = voxel * layout.y_cells + convert(y - box[1], keys.dtype)
        voxel = voxel * layout.z_cells + convert(z - box[2], keys.dtype)
        key = (voxel << layout.state_bits) | convert(state, keys.dtype)
        store(keys, count, where(inside, key, key + layout.on_border))
        count += min(LANES, size - LANES * leaf)
    return count


@kernel
def gather(keys: Array, order: Array, out: Array) -> None:
    for position in range(len(order)):
        out[position] = keys[order[position]]


@kernel
def decode(keys: Array, box: Array, layout: KeyLayout, records: Array) -> int:
    """One record for each run of equal border keys."""
    count = 0
    for position in range(len(keys)):
        if position and keys[position] == keys[position - 1]:
            records[count - 1, COUNT] += 1
            continue
        key, record = keys[position] - layout.on_border, records[count]
        column, z = divmod(key >> layout.state_bits, layout.z_cells)
        x, y = divmod(column, layout.y_cells)
        record[0], record[1], record[2] = box[0] + x, box[1] + y, box[2] + z
        record[STATE], record[COUNT] = key & ((1 << layout.state_bits) - 1), 1
        count += 1
    return count


@kernel
def set_apart(keys: Array, state_bits: int, ends: Array, plain: Array, mixed: Array) -> int:
    """Most voxels hold a single state, and need only be counted: `plain[state]` gets `ONE` for
    each and 1 for each point. The others become weighted keys in `mixed`, whose number is returned.

    `keys` are in the order of their voxels. Nothing here branches on where one ends, which the
    processor could not foresee.
    """
    runs, last = 0, len(keys) - 1
    for position in range(last):
        ends[np.uint64(runs)] = position + 1
        runs += keys[position] != keys[position + 1]
    ends[runs] = len(keys)
    count, start, voxel, is_first = 0, 0, 0, 1
    for run in range(runs + 1):
        stop: Any = np.int64(ends[run])
        key, following = keys[np.uint64(start)], keys[np.uint64(stop - (stop > last))]
        is_last = int((key ^ following) >> state_bits != 0) | int(stop > last)
        is_plain, state = is_first & is_last, key & ((1 << state_bits) - 1)
        plain[np.uint64(state)] += is_plain * (ONE + stop - start)
        mixed[np.uint64(count)] = (voxel << state_bits | state) << WEIGHT_BITS | (stop - start - 1)
        count, start, voxel, is_first = count + 1 - is_plain, stop, voxel + is_last, is_last
    return count


@kernel
def sum_shares(keys: Array, state_bits: int, tables: Array, totals: Totals) -> None:
    """From sorted, weighted keys. Each lane is a tolerance; `tables` has what states add."""
    voxel_shift = WEIGHT_BITS + state_bits
    for group in range(len(tables)):
        table = tables[group]
        passed = counted = nothing = repeat(np.int32(0))
        shares = voxels = all_passed = all_counted = repeat(0.0)
        for position in range(len(keys)):
            key = int(keys[position])
            at = 2 * LANES * (key >> WEIGHT_BITS & ((1 << state_bits) - 1))
            weight = (key & ((1 << WEIGHT_BITS) - 1)) + 1
            passed = passed + load(table, at) * weight
            counted = counted + load(table, at + LANES) * weight
            is_last = position + 1 == len(keys)
            if is_last or (keys[np.uint64(position + 1)] ^ key) >> voxel_shift:  # a voxel ends
                good, seen = convert(passed, np.float64), convert(counted, np.float64)
                shares = shares + floor(good * ONE / maximum(seen, 1) + 0.5)
                voxels = voxels + minimum(seen, 1)
                all_passed, all_counted = all_passed + good, all_counted + seen
                passed = counted = nothing
        store(totals.shares, LANES * group, shares)
        store(totals.voxels, LANES * group, voxels)
        store(totals.passed, LANES * group, all_passed)
        store(totals.counted, LANES * group, all_counted)
