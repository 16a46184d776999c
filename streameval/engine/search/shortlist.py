"""The few points that may be among a packet's k nearest, picked out in float32.

Half the width is twice the lanes in a register. Points are taken from an origin among the queries,
and rounded. Their rough squared distances only rule points out, and with a margin: each query has
a limit, which all points meet that may be as near as its k-th. What is left is measured exactly.
"""

from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import (
    ALL_LANES,
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    largest,
    load,
    magnitude,
    maximum,
    minimum,
    repeat,
    rough_multiply_add,
    sqrt,
    store,
    where,
)
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.leaves import (
    Box,
    Packet,
    enclosing,
    leaf_count,
    leaf_point,
)
from streameval.engine.search.tree import NODE, Tree, child, children
from streameval.engine.search.walk import gaps, gaps_from_points

LONG_LIST = 256  # a list that stays longer than this has to be measured
STEP = 96  # points that are listed before the limit is lowered again
_ROOM = LONG_LIST + STEP + LANES * LANES + 1  # then a whole node is offered
# Rounding moves each end of a distance by 2⁻²⁴ of how far it is from the origin, and two distances
# are compared. These cover that and the arithmetic, with room to spare.
_SLACK, _STRETCH = 5 * 2.0**-24, 1 + 2.0**-19
_UNDERFLOW = 1e-18  # a length whose square float32 still holds
_FURTHEST = 1e38  # a query is cut off here, where its limit overflows and rules nothing out
_FEW_PASSES, _MANY_PASSES = 3, 14  # to lower a limit: on the way, and at the end
_DAMPING = 10  # points: a small count says little
_EDGE = 0.35  # of the range that is left: no try comes nearer to its ends
_WORD = 64  # bits


class Rounded(NamedTuple):
    """A tree's leaves and their boxes. Each node is rounded when it is first met."""

    origin: Array
    points: Array
    nodes: Array
    are_ready: Array

    @classmethod
    def of(cls, tree: Tree, origin: Array) -> "Rounded":
        nodes, numbers = int(tree.levels[1]), len(tree.points)
        data = aligned((numbers + NODE * nodes,), np.float32)
        return cls(origin, data[:numbers], data[numbers:], np.zeros(nodes, bool))


class Asking(NamedTuple):
    """A packet, rounded."""

    packet: Packet
    box: Box
    slack: Lanes  # a length


class Shortlist(NamedTuple):
    squares: Array  # a vector of rough squared distances for each listed point
    starts: Array  # and where its x is in the tree's points
    words: Array  # for each query, a bit for each of some listed points
    turns: Array  # a vector of starts for each turn: every query's first point, its second, ...
    lengths: Array  # how many turns each query has

    @classmethod
    def empty(cls) -> "Shortlist":
        return cls(
            squares=aligned((_ROOM * LANES,), np.float32),
            starts=np.empty(_ROOM, np.uint32),
            words=np.empty(LANES, np.int64),
            turns=np.empty(_ROOM * LANES, np.uint32),
            lengths=np.empty(LANES, np.int64),
        )


@inlined
def asking(packet: Packet, rounded: Rounded) -> Asking:
    origin = rounded.origin
    x, y = _cut_off(packet[0] - origin[0]), _cut_off(packet[1] - origin[1])
    z = _cut_off(packet[2] - origin[2])
    slack = (magnitude(x) + magnitude(y) + magnitude(z)) * _SLACK + _UNDERFLOW
    return Asking((x, y, z), enclosing((x, y, z, x, y, z)), slack)


@inlined
def limit_for(queries: Asking, squared: Lanes) -> Lanes:
    """No rough square is above it if its point is as near as one at `squared`, rough or exact.

    Nor does the exact square of such a point reach it.
    """
    length = sqrt(convert(squared, np.float32)) * _STRETCH + queries.slack
    return length * length


@inlined
def round_node(tree: Tree, node: int, rounded: Rounded) -> None:
    if not rounded.are_ready[node]:
        rounded.are_ready[node], first = True, 3 * LANES * LANES * node
        stop = min(first + 3 * LANES * LANES, len(tree.points))
        _round(tree.points, first, stop, rounded.origin, rounded.points)
        _round(tree.nodes, NODE * node, NODE * (node + 1), rounded.origin, rounded.nodes)


@inlined
def leaves_within(queries: Asking, limit: Lanes, tree: Tree, node: int, rounded: Rounded) -> int:
    """A mask of a rounded node's leaves whose boxes meet any query's limit."""
    near = bits(gaps(children(rounded.nodes, node), queries.box) <= largest(limit))
    near, within = near & leaves_of(tree, node), 0
    while near:
        lane, near = first_lane(near), near & (near - 1)
        box = child(rounded.nodes, node, lane)
        within |= (bits(gaps_from_points(queries.packet, box) <= limit) != 0) << lane
    return within


@inlined
def leaves_of(tree: Tree, node: int) -> int:
    return (1 << min(leaf_count(tree.size) - LANES * node, LANES)) - 1


@inlined
def offer(
    queries: Asking,
    k: int,
    limit: Lanes,
    tree: Tree,
    leaf: int,
    rounded: Rounded,
    listed: int,
    shortlist: Shortlist,
) -> tuple[Lanes, int]:
    """List those of a leaf's points that meet any limit. For one neighbour, they lower it too."""
    (x, y, z), least = queries.packet, repeat(np.float32(np.inf))
    points = rounded.points[np.uint64(3 * LANES * leaf) :]
    squares, kept = shortlist.squares[np.uint64(LANES * listed) :], listed
    for lane in range(LANES):
        a, b, c = leaf_point(points, 0, lane)
        u, v, w = x - a, y - b, z - c
        square = rough_multiply_add(w, w, rough_multiply_add(v, v, u * u))
        store(squares, LANES * lane, square)
        least = minimum(square, least)
    if bits(least <= limit):
        if k == 1:
            limit = minimum(limit_for(queries, least), limit)
        for lane in range(min(LANES, tree.size - LANES * leaf)):
            kept = _kept(limit, listed + lane, 3 * LANES * leaf + lane, kept, shortlist)
    return limit, kept


@inlined
def shorten(
    queries: Asking, k: int, limit: Lanes, listed: int, shortlist: Shortlist, is_last: bool
) -> tuple[Lanes, int]:
    """Lower the limit until little more than `k` points meet it, and drop those that meet none."""
    for stage in range(1 + (is_last and k > 1)):
        if 1 < k < listed:
            passes, aim = (_MANY_PASSES, k) if stage else (_FEW_PASSES, k + k // 8)
            kth = _kth(k, limit, listed, shortlist.squares, passes, aim)
            limit = minimum(limit_for(queries, kth), limit)
        kept = 0
        for number in range(listed):
            kept = _kept(limit, number, shortlist.starts[number], kept, shortlist)
        listed = kept
    return limit, listed


@inlined
def deal(limit: Lanes, listed: int, shortlist: Shortlist) -> None:
    """Give each query its own points, as `turns`."""
    store(shortlist.lengths, 0, repeat(np.int64(0)))
    for first in range(0, listed, _WORD):
        word = repeat(np.int64(0))
        for number in range(min(first + _WORD, listed) - 1, first - 1, -1):
            meets = load(shortlist.squares, LANES * number) <= limit
            word = word + word + convert(meets, np.int64)
        store(shortlist.words, 0, word)
        for lane in range(LANES):
            pending, turn = shortlist.words[lane], shortlist.lengths[lane]
            while pending:
                start = shortlist.starts[np.uint64(first + first_lane(pending))]
                shortlist.turns[np.uint64(LANES * turn + lane)] = start
                pending, turn = pending & (pending - 1), turn + 1
            shortlist.lengths[lane] = turn


@inlined
def _kept(limit: Lanes, number: int, start: int, kept: int, shortlist: Shortlist) -> int:
    """Move a point to the end of those `kept`, and count it if it meets a limit."""
    squares = load(shortlist.squares, LANES * number)
    store(shortlist.squares, LANES * kept, squares)
    shortlist.starts[np.uint64(kept)] = start
    return kept + (bits(squares <= limit) != 0)


@inlined
def _kth(k: int, limit: Lanes, listed: int, squares: Array, passes: int, aim: int) -> Lanes:
    """The limit, or less that `k` squares still meet.

    On a surface the count grows in step with the square, so each count foretells the next try.
    """
    low, high, are_done = repeat(np.float32(0)), limit, 0
    if bits(limit == np.inf):
        high = low
        for number in range(listed):
            high = maximum(load(squares, LANES * number), high)
        high = minimum(high, limit)
    middle = high * (0.85 if aim == k else 0.5)
    for _ in range(passes):
        count = _count(squares, listed, middle)
        low, high = where(count < k, middle, low), where(count < k, high, middle)
        are_done |= bits(count == k)
        if are_done == ALL_LANES:
            break
        edge = where(low > 0, (high - low) * _EDGE, 0)
        foretold = middle * (aim + _DAMPING) / (count + _DAMPING)
        middle = minimum(maximum(foretold, low + edge), high - edge)
    return high


@inlined
def _count(squares: Array, listed: int, most: Lanes) -> Lanes:
    """In two sums, so that an addition need not wait for the one before."""
    even = odd = repeat(np.int32(0))
    store(squares, LANES * listed, repeat(np.float32(np.nan)))
    for at in range(0, LANES * listed, 2 * LANES):
        even = even + convert(load(squares, at) <= most, np.int32)
        odd = odd + convert(load(squares, at + LANES) <= most, np.int32)
    return convert(even + odd, np.float32)


@inlined
def _round(source: Array, first: int, stop: int, origin: Array, target: Array) -> None:
    """Vectors of x, y and z in turn."""
    for start in range(first, stop, 3 * LANES):
        for axis in range(3):
            at = start + LANES * axis
            store(target, at, convert(load(source, at) - origin[axis], np.float32))


@inlined
def _cut_off(offset: Lanes) -> Lanes:
    return minimum(maximum(convert(offset, np.float32), -_FURTHEST), _FURTHEST)
