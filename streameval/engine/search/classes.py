"""The first tolerance within which each point of a tree has a neighbour in a forest.

A packet looks only inside the next smaller tolerance than it has reached, which prunes far more
than a distance would. A group of sixteen packets shares one walk.
"""

from bisect import bisect_left
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    largest,
    load,
    minimum,
    repeat,
    store,
    where,
)
from streameval.engine.runtime.workers import run_to_end
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import Box, Packet, leaf_count, leaf_points, padded
from streameval.engine.search.tree import DEPTH, Grove, Tree, child, children, repeats, tree_in
from streameval.engine.search.walk import (
    closest_leaf,
    gaps,
    gaps_from_points,
    into,
    next_child,
    try_points,
    walk_from,
)
from streameval.engine.storage.tiles import by_segment

_VISITS_AT_ONCE = 1 << 20  # then the kernel returns, so that Ctrl-C acts


class _Sweep(NamedTuple):
    """One pass over a forest. All of it is squared, and exclusive."""

    limits: Array  # the tolerances
    settled: Any  # a point with a neighbour this near needs nothing from this pass
    furthest: Any  # that this pass looks
    nearest: Array  # of each point's neighbours so far
    reaches: Array  # of each packet: the largest limit that any of its points has yet to beat
    pairs: Array  # room for sixteen: a mask of one leaf's points, above the lane of a packet


class _Group(NamedTuple):
    box: Box
    reach: Any


def nearest_classes(queries: Tree, forest: Forest, squared_tolerances: Array) -> Array:
    """For each lane of each leaf.

    Most points meet the first tolerance, so a first pass looks no further. What it sees on the way
    bounds the second.
    """
    limits = np.nextafter(squared_tolerances, np.float32(np.inf))
    nearest = np.empty(padded(queries.size), np.float32)
    reaches = np.zeros(padded(leaf_count(queries.size)), np.float32)
    _begin(queries, limits[-1], nearest, reaches)
    tiles, apart = forest.nearest_first(queries.box, limits[-1])
    for settled, furthest in zip(limits[:2], limits[[0, -1]], strict=False):
        sweep = _Sweep(limits, settled, furthest, nearest, reaches, np.empty(LANES, np.int64))
        reach = reaches.max()
        near = tiles[: bisect_left(apart, float(min(reach, furthest)))] if reach >= settled else []
        for some in by_segment(near, forest.trees.segment_of):
            run_to_end(partial(_search_grove, queries, forest.grove(some[0]), some, sweep))
    classes = np.empty(len(nearest), np.uint8)
    _classify(queries, nearest, limits, classes)
    return classes


@kernel
def _begin(queries: Tree, limit: Any, nearest: Array, reaches: Array) -> None:
    """A leaf of copies is not searched for: it takes the classes of the leaf before."""
    for leaf in range(len(nearest) // LANES):
        reaches[leaf] = 0 if leaf and repeats(queries, leaf, leaf - 1) else limit
        store(nearest, LANES * leaf, repeat(reaches[leaf]))


@kernel
def _search_grove(queries: Tree, grove: Grove, tiles: Array, sweep: _Sweep, first: int) -> int:
    """Each group meets each tree, from pair `first` on. Returns the next pair, or 0 at the end."""
    groups, visits = len(sweep.reaches) // LANES, 0
    for position in range(first // groups, len(tiles)):
        tree, hint = tree_in(grove, tiles[position]), -1
        whole = child(tree.nodes, tree.levels[DEPTH], 0)
        for group in range(max(first - position * groups, 0), groups):
            if visits > _VISITS_AT_ONCE:
                return position * groups + group
            reaches = _open(load(sweep.reaches, LANES * group), sweep)
            if bits(gaps(children(queries.nodes, group), whole) < reaches):
                hint, visited = _search_group(queries, group, tree, hint, sweep)
                visits += visited
            else:
                hint = -1
    return 0


@inlined
def _search_group(
    queries: Tree, group: int, tree: Tree, hint: int, sweep: _Sweep
) -> tuple[int, int]:
    """Search outwards from the leaf `hint`. Returns the last that helped, and the boxes visited."""
    packets, first = children(queries.nodes, group), LANES * group
    reaches = _open(load(sweep.reaches, first), sweep)
    around = _Group(child(queries.nodes, queries.levels[1], group), largest(reaches))
    hint = closest_leaf(tree, around.box) if hint < 0 else hint
    walk, visits = walk_from(hint), 0
    while around.reach > 0:
        level, number, walk = next_child(tree, None, walk, around)
        if number < 0:
            break
        box, visits = child(tree.nodes, tree.levels[level], number), visits + 1
        near = bits(gaps(packets, box) < reaches)
        if level:
            if _may_help(queries, first, near, box, sweep):
                walk = into(tree, None, walk, number, around)
        elif near and _try_leaf(queries, group, near, tree, number, sweep):
            before, reaches = reaches, _open(load(sweep.reaches, first), sweep)
            hint = number if bits(reaches < before) else hint
            around = _Group(around.box, largest(reaches))
    return hint, visits


@inlined
def _may_help(queries: Tree, first: int, near: int, box: Box, sweep: _Sweep) -> bool:
    """Whether any of the `near` packets has a point that `box` is within reach of."""
    while near:
        number, near = first + first_lane(near), near & (near - 1)
        bound = minimum(_open(load(sweep.nearest, LANES * number), sweep), sweep.reaches[number])
        if bits(gaps_from_points(leaf_points(queries.points, number), box) < bound):
            return True
    return False


@inlined
def _pair(queries: Tree, group: int, near: int, points: Packet, sweep: _Sweep) -> int:
    """List the `near` packets that have some of `points` within reach. Returns their number.

    Those are seldom more than a few of the sixteen.
    """
    count = 0
    while near:
        packet, near = first_lane(near), near & (near - 1)
        reach = min(sweep.reaches[np.uint64(LANES * group + packet)], sweep.furthest)
        within = bits(gaps_from_points(points, child(queries.nodes, group, packet)) < reach)
        sweep.pairs[np.uint64(count)] = within * LANES + packet
        count += within != 0
    return count


@inlined
def _try_leaf(queries: Tree, group: int, near: int, tree: Tree, leaf: int, sweep: _Sweep) -> bool:
    """Returns whether any point was within reach."""
    count, first = _pair(queries, group, near, leaf_points(tree.points, leaf), sweep), LANES * group
    if not count:
        return False
    for position in range(count):
        number, within = first + (sweep.pairs[position] & 15), sweep.pairs[position] >> 4
        packet, nearest = leaf_points(queries.points, number), load(sweep.nearest, LANES * number)
        nearest = try_points(packet, nearest, tree, leaf, within)
        store(sweep.nearest, LANES * number, nearest)
        sweep.reaches[np.uint64(number)] = largest(nearest)
    store(sweep.reaches, first, _snapped(load(sweep.reaches, first), sweep.limits))
    return True


@inlined
def _open(bound: Lanes, sweep: _Sweep) -> Lanes:
    """How far this pass has to look."""
    return where(bound >= sweep.settled, minimum(bound, sweep.furthest), 0)


@inlined
def _snapped(bound: Lanes, limits: Array) -> Lanes:
    """Down to the largest limit that a bound reaches, or to zero."""
    snapped = repeat(np.float32(0))
    for position in range(len(limits)):
        snapped = where(bound >= limits[position], limits[position], snapped)
    return snapped


@kernel
def _classify(queries: Tree, nearest: Array, limits: Array, classes: Array) -> None:
    missed = repeat(np.uint8(0))
    for leaf in range(len(nearest) // LANES):
        if not (leaf and repeats(queries, leaf, leaf - 1)):
            bound, missed = load(nearest, LANES * leaf), repeat(np.uint8(0))
            for position in range(len(limits)):
                missed = missed + convert(bound >= limits[position], np.uint8)
        store(classes, LANES * leaf, missed)
