"""A tile's points under four levels of bounding boxes, sixteen children to a node.

The tree is implicit: child `c` of node `n` is number `16 n + c` on the level below. Level 0 holds
the boxes of the leaves, and `levels[l]` is where level `l` starts, in nodes.

A tree can hold triangles in place of points. Its rows then have three corners, and its `points`
are the leaves of all first corners, then of the second, then of the third.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import LANES, load
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.leaves import (
    Box,
    enclosing,
    grown,
    leaf_count,
    leaf_points,
    pack,
    padded,
)
from streameval.engine.search.ordering import MOST_ROWS, hilbert_order
from streameval.geometry.planes import DISC, enclosing_discs

DEPTH = 4
NODE = 6 * LANES  # numbers in a node: the boxes of its children, side by side
MOST_POINTS = min(LANES ** (DEPTH + 1), MOST_ROWS)  # that one root covers, and that can be ordered


class Tree(NamedTuple):
    size: int  # points, without those that fill the last leaf
    points: Array  # in leaves
    nodes: Array  # the last holds the box of the whole
    levels: Array

    @classmethod
    def build(cls, rows: Array, data: Array | None = None) -> tuple["Tree", Array]:
        """The tree, in `data` if that is given, and which of `rows` each of its points is."""
        corners = rows.shape[1] // 3
        data = aligned((data_length(len(rows), corners),), rows.dtype) if data is None else data
        tree = cls.over(len(rows), data)
        order = hilbert_order(rows if corners == 1 else _centres(rows), tree.points)
        for corner, leaves in enumerate(tree.points.reshape(corners, -1)):
            pack(rows[:, 3 * corner :], order, leaves)
        tree.nodes.reshape(-1, 2, NODE // 2)[:] = [[np.inf], [-np.inf]]  # empty boxes
        _enclose(tree)
        return tree, order

    @classmethod
    def over(cls, size: int, data: Array) -> "Tree":
        split = len(data) - NODE * int(_levels(size)[-1])
        return cls(size, data[:split], data[split:], _levels(size))

    @property
    def box(self) -> Array:
        return self.nodes[-NODE::LANES]

    def box_of_groups(self, first: int, count: int) -> Array:
        """Around some of its groups of sixteen leaves."""
        nodes = self.nodes.reshape(-1, 2, 3, LANES)[first : first + count]
        return np.concatenate([nodes[:, 0].min(axis=(0, 2)), nodes[:, 1].max(axis=(0, 2))])

    @property
    def corners(self) -> int:
        return len(self.points) // (3 * padded(self.size))

    def rows(self) -> Array:
        leaves = self.points.reshape(self.corners, -1, 3, LANES)
        return leaves.transpose(1, 3, 0, 2).reshape(-1, 3 * self.corners)[: self.size]

    def refitted(self, points: Array) -> "Tree":
        """The same leaves with their points moved, which is far quicker than a new tree."""
        tree = Tree(self.size, points, aligned(self.nodes.shape, self.nodes.dtype), self.levels)
        tree.nodes[:] = self.nodes  # for the empty boxes
        _enclose(tree)
        return tree

    def discs(self) -> Array:
        """A disc around each child of each node. Unlike a box, it hugs a tilted surface."""
        points, discs = self.rows().reshape(-1, 3), np.zeros((LANES * self.levels[-1], DISC))
        for level in range(DEPTH + 1):
            found = enclosing_discs(points, self.corners * LANES ** (level + 1))
            discs[LANES * self.levels[level] :][: len(found)] = found
        return discs


class Grove(NamedTuple):
    """Trees in one array, for kernels that go through many. The other fields go by tile."""

    data: Array
    starts: Array
    stops: Array
    sizes: Array
    levels: Array

    @classmethod
    def of(cls, data: Array, starts: Array, sizes: Sequence[int], corners: int) -> "Grove":
        stops = starts + np.array([data_length(size, corners) for size in sizes], np.int64)
        levels = np.array(list(map(_levels, sizes)), np.int64).reshape(-1, DEPTH + 2)
        return cls(data, starts, stops, np.array(sizes, np.int64), levels)


@inlined
def tree_in(grove: Grove, tile: int) -> Tree:
    start, stop, levels = grove.starts[tile], grove.stops[tile], grove.levels[tile]
    split = stop - NODE * levels[DEPTH + 1]
    return Tree(grove.sizes[tile], grove.data[start:split], grove.data[split:stop], levels)


def data_length(size: int, corners: int = 1) -> int:
    return 3 * corners * padded(size) + NODE * int(_levels(size)[-1])


def _centres(triangles: Array) -> Array:
    thirds = triangles / 3  # a sum could overflow
    return thirds[:, :3] + thirds[:, 3:6] + thirds[:, 6:]


@lru_cache(1 << 14)
def _levels(count: int) -> Array:
    if count > MOST_POINTS:
        raise ValueError(f"a tree holds at most {MOST_POINTS:,} points, not {count:,}")
    nodes = [-(-count // LANES ** (level + 2)) for level in range(DEPTH + 1)]
    return np.cumsum([0, *nodes])


def as_nodes(boxes: Array) -> Array:
    """(n, 6) boxes as the children of consecutive nodes."""
    full = np.empty((padded(len(boxes)), 6), boxes.dtype)
    full[: len(boxes)], full[len(boxes) :] = boxes, [np.inf] * 3 + [-np.inf] * 3
    return full.reshape(-1, LANES, 6).transpose(0, 2, 1).reshape(-1).copy()


@inlined
def children(nodes: Array, node: int) -> Box:
    at = NODE * node
    a, b, c = load(nodes, at), load(nodes, at + LANES), load(nodes, at + 2 * LANES)
    d, e, f = load(nodes, at + 3 * LANES), load(nodes, at + 4 * LANES), load(nodes, at + 5 * LANES)
    return a, b, c, d, e, f


@inlined
def child(nodes: Array, level_start: int, number: int) -> Box:
    box = nodes[np.uint64(_place(level_start, number)) :]
    return box[0], box[LANES], box[2 * LANES], box[3 * LANES], box[4 * LANES], box[5 * LANES]


@inlined
def repeats(tree: Tree, leaf: int, earlier: int) -> bool:
    """Whether two leaves hold nothing but copies of one point."""
    a, b, c, d, e, f = child(tree.nodes, 0, leaf)
    return a == d and b == e and c == f and child(tree.nodes, 0, earlier) == (a, b, c, d, e, f)


@inlined
def _place(level_start: int, number: int) -> int:
    return NODE * (level_start + (number >> 4)) + (number & (LANES - 1))


@kernel
def _enclose(tree: Tree) -> None:
    size, points, nodes, levels = tree
    leaves = leaf_count(size)
    for level in range(DEPTH + 1):
        count = levels[level] - levels[level - 1] if level else leaves
        for number in range(count):
            if level:
                box = enclosing(children(nodes, levels[level - 1] + number))
            else:
                x, y, z = leaf_points(points, number)
                boxes = x, y, z, x, y, z
                for leaf in range(number + leaves, len(points) // (3 * LANES), leaves):
                    x, y, z = leaf_points(points, leaf)  # the other corners
                    boxes = grown(boxes, x, y, z)
                box = enclosing(boxes)
            for side in range(6):
                nodes[np.uint64(_place(levels[level], number) + side * LANES)] = box[side]
