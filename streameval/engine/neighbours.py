"""The k nearest points of a forest, for each point of a tree."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.forest import Forest
from streameval.engine.leaves import leaf_point, leaf_points, padded
from streameval.engine.tree import Tree, child
from streameval.engine.walk import (
    Packet,
    closest_leaf,
    may_improve,
    next_leaf,
    squared_distances,
    walk_from,
    whole_box,
)
from streameval.jit import inlined, kernel
from streameval.lanes import LANES, Lanes, bits, largest, load, store, where

_FOUND_AT_ONCE = 1 << 17
_SLOT_BITS = 32  # a neighbour's name is its tile's number, then its slot in that tile's tree


def neighbours(
    queries: Tree, forest: Forest, k: int, values: Callable[[int], Array], own: int | None = None
) -> Iterator[Array]:
    """Batch by batch, an (n, k, 3) array of the neighbours' values, also for the filling lanes.

    `values` gives three for each point of a tile, in leaves. `own` is the tile that `queries` is.
    """
    leaves, step = padded(queries.size) // LANES, _FOUND_AT_ONCE // (k * LANES)
    for first in range(0, leaves, step):
        points = queries.points.reshape(-1, 3, LANES)[first : first + step]
        distances = np.full((len(points), k * LANES), np.inf)
        names = np.zeros(distances.shape, np.int64)
        box = np.r_[points.min(axis=0).min(axis=1), points.max(axis=0).max(axis=1)]
        tiles = sorted(zip(*forest.nearest_first(box), strict=True), key=lambda t: t[0] != own)
        reach, searched = np.inf, []
        for number, gap in tiles:
            if gap >= reach:
                break
            tree = forest.tree(number)
            reach = _search_tree(queries, first, tree, number, number == own, distances, names)
            searched.append(number)
        found = np.zeros((len(points) * LANES, k, 3))
        for number in searched:
            _look_up(names, number, values(number), found)
        yield found


@kernel
def _search_tree(
    queries: Tree, first: int, tree: Tree, number: int, is_own: bool, distances: Array, names: Array
) -> Any:
    """Each leaf of queries has k sorted vectors of squared distances. Returns the largest."""
    reach, last = 0.0, distances.shape[1] - LANES
    for row in range(len(distances)):
        packet, box = leaf_points(queries.points, first + row), child(queries.nodes, 0, first + row)
        bound = load(distances[row], last)
        if may_improve(packet, whole_box(tree), bound):
            walk = walk_from(first + row if is_own else closest_leaf(tree, box))
            while True:
                leaf, walk = next_leaf(tree, walk, packet, box, bound, largest(bound))
                if leaf < 0:
                    break
                _try_leaf(packet, tree, number, leaf, distances[row], names[row])
                bound = load(distances[row], last)
        reach = max(reach, largest(bound))
    return reach


@inlined
def _try_leaf(
    packet: Packet, tree: Tree, number: int, leaf: int, distances: Array, names: Array
) -> None:
    for lane in range(min(LANES, tree.size - LANES * leaf)):
        distance = squared_distances(packet, leaf_point(tree.points, leaf, lane))
        _insert(distance, number << _SLOT_BITS | LANES * leaf + lane, distances, names)


@inlined
def _insert(distance: Lanes, name: int, distances: Array, names: Array) -> None:
    """One step of an insertion sort, in all lanes at once."""
    for at in range(len(distances) - LANES, -1, -LANES):
        held, held_names = load(distances, at), load(names, at)
        beaten = distance < held
        if not bits(beaten):
            break
        if at + LANES < len(distances):
            store(distances, at + LANES, where(beaten, held, load(distances, at + LANES)))
            store(names, at + LANES, where(beaten, held_names, load(names, at + LANES)))
        store(distances, at, where(beaten, distance, held))
        store(names, at, where(beaten, name, held_names))


@kernel
def _look_up(names: Array, number: int, values: Array, found: Array) -> None:
    for query in range(len(found)):
        for rank in range(found.shape[1]):
            name = names[query >> 4, LANES * rank + (query & 15)]
            if name >> _SLOT_BITS == number:
                slot, value = name & ((1 << _SLOT_BITS) - 1), found[query, rank]
                value[0], value[1], value[2] = leaf_point(values, slot >> 4, slot & 15)
