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
from streameval.engine.search.leaves import Box, leaf_count, leaf_points, padded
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
        sweep, reach = _Sweep(limits, settled, furthest, nearest, reaches), reaches.max()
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
        hopeful = _hopeful(queries, first, bits(gaps(packets, box) < reaches), box, level, sweep)
        if hopeful and level:
            walk = into(tree, None, walk, number, around)
        elif hopeful:
            _try_leaf(queries, first, hopeful, tree, number, sweep)
            before, reaches = reaches, _open(load(sweep.reaches, first), sweep)
            hint = number if bits(reaches < before) else hint
            around = _Group(around.box, largest(reaches))
    return hint, visits


@inlined
def _hopeful(queries: Tree, first: int, near: int, box: Box, level: int, sweep: _Sweep) -> int:
    """Which of the `near` packets have a point that `box` may help. For a node, one will do."""
    hopeful = 0
    while near and not (level and hopeful):
        lane, near = first_lane(near), near & (near - 1)
        packet = leaf_points(queries.points, first + lane)
        nearest = load(sweep.nearest, LANES * (first + lane))
        bound = minimum(_open(nearest, sweep), sweep.reaches[first + lane])
        hopeful |= (bits(gaps_from_points(packet, box) < bound) != 0) << lane
    return hopeful


@inlined
def _try_leaf(
    queries: Tree, first: int, hopeful: int, tree: Tree, leaf: int, sweep: _Sweep
) -> None:
    while hopeful:
        number, hopeful = first + first_lane(hopeful), hopeful & (hopeful - 1)
        packet, nearest = leaf_points(queries.points, number), load(sweep.nearest, LANES * number)
        nearest = try_points(packet, nearest, tree, leaf)
        store(sweep.nearest, LANES * number, nearest)
        sweep.reaches[number] = largest(nearest)
    store(sweep.reaches, first, _snapped(load(sweep.reaches, first), sweep.limits))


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
