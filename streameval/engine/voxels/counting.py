"""Summing, over a tile's voxels, the share of their points that pass each tolerance.

From the top, a key holds: whether the voxel is on the tile's border, its cell counted from the
corner of the tile's box, and the state.

Keys are brought together without sorting: those of a voxel elect a leader. Most voxels hold a
single state, and need only be counted. In the others, the keys are chained to the leader.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    ALL_LANES,
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    floor,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from streameval.engine.search.leaves import leaf_count, leaf_points, padded
from streameval.engine.search.tree import DEPTH, Tree, child

STATE_BITS, STATE_MASK = 8, 255
ON_BORDER = 1 << 62
FURTHEST_CELL = np.float32(1e38)  # cells beyond it, even infinite ones, count as this one
_EXACT_IN_FLOAT32, _HALF = 24, 32  # bits; a key is built in two halves
ONE = 1 << 32  # a share of 1 in fixed point; float64 sums 2²¹ of them exactly
SHARES, VOXELS = 0, 1  # the rows of the totals, which have a column per tolerance
RECORD = 5  # numbers: a cell's x, y and z, and these two
STATE, COUNT = 3, 4
TOO_WIDE = -1
_END = -1  # of a chain
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)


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
    x_shift = max(y_shift + y_bits, _HALF)
    fits = x_shift + x_bits <= 62 and max(x_bits, y_bits, z_bits) <= _EXACT_IN_FLOAT32
    return Layout((x, y, z), x_shift, y_shift, fits)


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
        if bits(state == unobserved) == ALL_LANES:
            continue
        x, y, z = leaf_points(tree.points, leaf)
        x, y, z = _cells(x, grid), _cells(y, grid), _cells(z, grid)
        margin = minimum(minimum(x - low[0], y - low[1]), z - low[2])
        margin = minimum(minimum(minimum(high[0] - x, high[1] - y), high[2] - z), margin)
        x, y, z = _whole(x - left), _whole(y - front), _whole(z - bottom)
        lower = y << layout.y_shift | z << STATE_BITS | convert(state, np.uint32)
        upper = x << layout.x_shift - _HALF | y >> _HALF - layout.y_shift
        upper = where(margin > 0, upper, upper | ON_BORDER >> _HALF)
        store(keys, count, convert(upper, np.int64) << _HALF | convert(lower, np.int64))
        count += min(LANES, tree.size - LANES * leaf)
    return count


@inlined
def cell_of(key: int, layout: Layout) -> tuple[Any, Any, Any]:
    x = (key & (ON_BORDER - 1)) >> layout.x_shift
    y = (key & ((1 << layout.x_shift) - 1)) >> layout.y_shift
    z = (key & ((1 << layout.y_shift) - 1)) >> STATE_BITS
    return layout.corner[0] + x, layout.corner[1] + y, layout.corner[2] + z


@inlined
def join_runs(keys: Array, ends: Array) -> int:
    """Make each run of equal keys one key, and note where it ends. Returns their number."""
    if not len(keys):
        return 0
    runs, before, ends[0] = 0, keys[0], 0
    for position in range(len(keys)):
        key = keys[position]
        runs, before = runs + (key != before), key
        keys[np.uint64(runs)], ends[np.uint64(runs + 1)] = key, position + 1
    return runs + 1


@inlined
def _cells(coordinates: Lanes, grid: Grid) -> Lanes:
    return floor(coordinates * grid.per_metre + grid.shift)


@inlined
def _cell(coordinate: Any, grid: Grid) -> Any:
    return np.floor(coordinate * grid.per_metre + grid.shift)


@inlined
def _whole(number: Lanes) -> Lanes:
    return convert(convert(number, np.int32), np.uint32)


class Work(NamedTuple):
    keys: Array
    ends: Array  # the number of points before each key, and after the last; it may wrap
    leaders: Array  # of each key, as are the next two
    is_mixed: Array  # set at leaders; also on the border
    chains: Array  # the next key of the voxel
    lists: Array  # two, of keys
    slots: Array  # of a hash table
    by_state: Array  # zero between uses

    @classmethod
    def empty(cls, count: int) -> "Work":
        size = padded(count + 1)
        return cls(
            keys=np.empty(size, np.int64),
            ends=np.empty(size, np.uint32),
            leaders=np.empty(size, np.uint32),
            is_mixed=np.empty(size, np.uint8),
            chains=np.empty(size, np.int32),
            lists=np.empty((2, size), np.uint32),
            slots=np.empty(2 * size, np.uint32),
            by_state=np.zeros(STATE_MASK + 1, np.int64),
        )


@kernel
def encode_tile(
    tree: Tree, states: Array, unobserved: int, region: Array, grid: Grid, work: Work
) -> int:
    """Fill in the keys and their ends, and return their number, or `TOO_WIDE`."""
    layout = layout_of(tree, grid)
    if not layout.fits:
        return TOO_WIDE
    count = encode(tree, states, unobserved, region, grid, layout, work.keys)
    return join_runs(work.keys[:count], work.ends)


@kernel
def count_states(states: Array, counts: Array) -> None:
    """Whole leaves have one state more often than not."""
    whole = len(states) // LANES * LANES
    for start in range(0, whole, LANES):
        leaf, pending = load(states, start), ALL_LANES
        while pending:
            state = states[np.uint64(start + first_lane(pending))]
            same = leaf == state
            store(counts[state], 0, load(counts[state], 0) + convert(same, np.int32))
            pending &= ~bits(same)
    for position in range(whole, len(states)):
        counts[states[position], 0] += 1


@kernel
def add_voxels(work: Work, count: int, tables: Array, totals: Array) -> int:
    """Add the voxels of the first `count` keys to `totals`. `tables` has what each state adds.

    Those on the border are left out. Returns their number; `work.lists[1]` has their leaders.
    """
    _elect(work, count)
    mixed, borders = _chain(work, _list_mixed(work, count))
    for group in range(len(tables)):
        _add_plain(work.by_state, tables[group], totals, LANES * group)
        _add_mixed(work, mixed, tables[group], totals, LANES * group)
    for state in range(len(work.by_state)):
        work.by_state[state] = 0
    return borders


@kernel
def record_borders(tree: Tree, grid: Grid, work: Work, borders: int, records: Array) -> int:
    """One record for each state in each of the voxels that `add_voxels` left out."""
    layout, count, points = layout_of(tree, grid), 0, work.by_state
    for position in range(borders):
        leader = key = np.int64(work.lists[1, position])
        while key != _END:
            points[work.keys[key] & STATE_MASK] += _weight(work, key)
            key = work.chains[key]
        key, (x, y, z) = leader, cell_of(work.keys[leader], layout)
        while key != _END:
            state, record = work.keys[key] & STATE_MASK, records[count]
            record[0], record[1], record[2] = x, y, z
            record[STATE], record[COUNT] = state, points[state]
            count, points[state], key = count + (points[state] > 0), 0, work.chains[key]
    return count


@inlined
def _weight(work: Work, key: Any) -> int:
    return int(np.uint32(work.ends[np.uint64(key + 1)] - work.ends[np.uint64(key)]))


@inlined
def _elect(work: Work, count: int) -> None:
    """The last key to write to a slot leads its voxel. Other voxels in that slot try again.

    So the table needs no clearing, and no probing, which the processor could not foresee.
    """
    keys, leaders, slots, waiting = work.keys, work.leaders, work.slots, work.lists[0]
    for key in range(count):
        waiting[key], work.is_mixed[key] = key, keys[key] >= ON_BORDER
    scrambler, shift = _SCRAMBLER, 63
    while 1 << (64 - shift) < count:
        shift -= 1
    while count:
        for position in range(count):
            slot = np.uint64(keys[waiting[position]] >> STATE_BITS) * scrambler >> np.uint64(shift)
            slots[slot], work.lists[1, position] = waiting[position], slot
        losers = 0
        for position in range(count):
            key, leader = waiting[position], slots[work.lists[1, position]]
            difference = np.uint64(keys[key] ^ keys[leader])
            leaders[key], waiting[np.uint64(losers)] = leader, key
            losers += bool(difference > np.uint64(STATE_MASK))
            work.is_mixed[leader] |= difference - np.uint64(1) < np.uint64(STATE_MASK)
        count, scrambler = losers, scrambler * _SCRAMBLER


@inlined
def _list_mixed(work: Work, count: int) -> int:
    """List the keys of mixed voxels, and return their number. Other voxels are counted by state."""
    mixed, listed = 0, work.lists[0]
    for key in range(count):
        leader = work.leaders[key]
        is_mixed = int(work.is_mixed[leader])
        work.by_state[np.uint64(work.keys[key] & STATE_MASK)] += (key == leader) > is_mixed
        listed[np.uint64(mixed)] = key
        mixed += is_mixed
    return mixed


@inlined
def _chain(work: Work, count: int) -> tuple[int, int]:
    """Returns how many leaders are inside, and how many on the border. Each kind gets a list."""
    listed, chains = work.lists[0], work.chains
    for position in range(count):
        chains[listed[position]] = _END
    inside = borders = 0
    for position in range(count):
        key = listed[position]
        leader = work.leaders[key]
        chains[key] = chains[leader]
        chains[leader] = chains[leader] if key == leader else key
        work.lists[0, np.uint64(inside)] = work.lists[1, np.uint64(borders)] = key
        inside += (key == leader) & (work.keys[key] < ON_BORDER)
        borders += (key == leader) & (work.keys[key] >= ON_BORDER)
    return inside, borders


@inlined
def _add_plain(by_state: Array, table: Array, totals: Array, first: int) -> None:
    for state in range(len(table) // (2 * LANES)):
        for lane in range(LANES):
            passes, counts = table[2 * LANES * state + lane], table[LANES * (2 * state + 1) + lane]
            totals[SHARES, first + lane] += passes * by_state[state] * ONE
            totals[VOXELS, first + lane] += counts * by_state[state]


@inlined
def _add_mixed(work: Work, voxels: int, table: Array, totals: Array, first: int) -> None:
    """Each lane is a tolerance."""
    shares, seen_voxels = load(totals[SHARES], first), load(totals[VOXELS], first)
    for position in range(voxels):
        key = np.int64(work.lists[0, position])
        passed = counted = repeat(np.int32(0))
        while key != _END:
            at, weight = 2 * LANES * (work.keys[key] & STATE_MASK), _weight(work, key)
            passed = passed + load(table, at) * weight
            counted, key = counted + load(table, at + LANES) * weight, work.chains[key]
        good, seen = convert(passed, np.float64), convert(counted, np.float64)
        shares = shares + floor(good * ONE / maximum(seen, 1) + 0.5)
        seen_voxels = seen_voxels + minimum(seen, 1)
    store(totals[SHARES], first, shares)
    store(totals[VOXELS], first, seen_voxels)
