"""What the laser beams of any number of scans say about each point of a forest."""

import threading
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    magnitude,
    sqrt,
    where,
)
from streameval.engine.beams.bounds import (
    LONGEST_CHORD,
    are_reached,
    beams_in_row,
    cells_around,
    count_beams,
    in_sight,
    range_needed,
    shared_cells,
)
from streameval.engine.beams.index import BeamIndex, one_beam
from streameval.engine.beams.intersection import (
    A_COPY,
    POINTS,
    STATES,
    Batch,
    merge_states,
    try_leaves,
)
from streameval.engine.beams.overflowing import SAFE_COORDINATE, Fan, observe_overflowing
from streameval.engine.beams.scanner import (
    ROUNDING,
    Ball,
    Scanner,
    Triple,
    beam_radius,
    direction_and_range,
    dot,
    in_scanner_frame,
    meet,
)
from streameval.engine.beams.sectors import Sector
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import run_to_end, stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import padded
from streameval.engine.search.tree import DEPTH, NODE, Grove, as_nodes, children, repeats, tree_in
from streameval.engine.storage.tiles import TileBlocks, by_segment
from streameval.engine.voxels.states import unobserved

_FEW_BEAMS = 80  # up to this many near sixteen boxes, each is tried on all of them
_STRETCH = 1.002  # bounds what a pose that counts as rigid can do to a length
# If a point of a ball is in front of a beam's end and the centre is not, the end is within one
# radius of the centre both along and across the beam: √2 radii in all, rounded up.
_RADII_TO_END = 1.5


class _Workbench(threading.local):
    """Each thread's own arrays, for tiles of up to `most` leaves."""

    def __init__(self, most: int) -> None:
        self.lists, self.batch = np.empty((2, most), np.int64), Batch.empty()
        self.leaves = np.empty((2 * most, 2), np.int64)
        self.found = np.empty(LANES * len(self.leaves), np.uint8)


class BeamStates:
    """The state of every point in a forest. States merge in any order, so scans come in pieces.

    Only merging takes a lock. What a thread reads meanwhile may be out of date, but is never wrong.
    """

    def __init__(
        self, session: Session, forest: Forest, tolerances: Array, radius: float, tangent: float
    ) -> None:
        self._forest, self._squared_tolerances = forest, tolerances * tolerances
        self._beam = np.float32(radius), np.float32(tangent), tolerances[-1]
        self._tile_nodes = as_nodes(forest.boxes)
        self._furthest = np.abs(forest.boxes).max(axis=1)
        spool = session.spool(forest.count + 128 * len(forest), shares.STATES)
        state = unobserved(len(tolerances))
        fresh = (np.full(padded(tile.count), state, np.uint8) for tile in forest.tiles)
        self.states = TileBlocks(spool, [spool.append(states) for states in fresh], np.uint8)
        self._segments = list(zip(forest.trees.segment_of, self.states.segment_of, strict=True))
        locks = {segment: threading.Lock() for segment in set(self.states.segment_of)}
        self._locks = [locks[segment] for segment in self.states.segment_of]
        self._work = _Workbench(session.plan.tile_points // 8 + 2 * LANES)

    def observe(self, sector: Sector) -> None:
        """From any thread."""
        scanner, index = Scanner(sector.scan_from_world, *self._beam), sector.index()
        near = np.empty(len(self._forest), np.int64)
        parents = np.arange(len(self._tile_nodes) // NODE)
        count = tiles_in_sight(self._tile_nodes, parents, scanner, index, near)
        for tiles in by_segment(near[:count].tolist(), self._segments):
            self._observe_tiles(tiles, scanner, index)
        self._observe_overflowing(scanner, index)

    def _observe_tiles(self, tiles: Array, scanner: Scanner, index: BeamIndex) -> None:
        grove, work, first_states = self._forest.grove(tiles[0]), self._work, self.states.starts
        while len(tiles):
            count, done = leaves_in_sight(
                grove, tiles, first_states, scanner, index, work.lists, work.leaves
            )
            if count:
                leaves, states = work.leaves[:count], self.states.around(tiles[0])
                beams = scanner, index, self._squared_tolerances
                run_to_end(
                    partial(try_leaves, grove.data, states, leaves, *beams, work.batch, work.found)
                )
                with self._locks[tiles[0]]:
                    merge_states(leaves, work.found, states)
            tiles = tiles[done:]
            stop_if_cancelled()

    def _observe_overflowing(self, scanner: Scanner, index: BeamIndex) -> None:
        station = np.abs(scanner.scan_from_world[:, 3]).max()
        numbers = np.flatnonzero(np.maximum(self._furthest, station) > SAFE_COORDINATE).tolist()
        if numbers:
            beams = scanner, Fan.build(index), self._squared_tolerances
            for number in numbers:
                stop_if_cancelled()
                with self._locks[number]:
                    tree, states = self._forest.tree(number), self.states.of(number)
                    run_to_end(partial(observe_overflowing, tree, *beams, states, self._work.lists))


@kernel
def tiles_in_sight(
    nodes: Array, parents: Array, scanner: Scanner, index: BeamIndex, found: Array
) -> int:
    """The children of `nodes` are the tiles' boxes, and `parents` lists all of those nodes."""
    return _near_children(nodes, 0, parents, scanner, index, found)


@kernel
def leaves_in_sight(
    grove: Grove,
    tiles: Array,
    first_states: Array,
    scanner: Scanner,
    index: BeamIndex,
    lists: Array,
    leaves: Array,
) -> tuple[int, int]:
    """Fill `leaves` from as many of `tiles` as surely fit, and return how many there are of each.

    A tree is descended level by level. The two `lists` take turns to hold parents and children.
    """
    listed = 0
    for position in range(len(tiles)):
        if listed + lists.shape[1] > len(leaves):
            return listed, position
        tile = tiles[position]
        tree, count = tree_in(grove, tile), 1
        lists[DEPTH % 2, 0] = 0
        for level in range(DEPTH - 1, -1, -1):
            parents, found = lists[(level + 1) % 2][:count], lists[level % 2]
            count = _near_children(tree.nodes, tree.levels[level], parents, scanner, index, found)
        for number in range(count):
            leaf = lists[0, number]
            is_copy = number > 0 and repeats(tree, leaf, lists[0, number - 1])
            leaves[listed, POINTS] = A_COPY if is_copy else grove.starts[tile] + 3 * LANES * leaf
            leaves[listed, STATES] = first_states[tile] + LANES * leaf
            listed += 1
    return listed, len(tiles)


@inlined
def _near_children(
    nodes: Array, first: int, parents: Array, scanner: Scanner, index: BeamIndex, found: Array
) -> int:
    """List the children of `parents` that the sector's beams may matter to."""
    count, pose = 0, scanner.scan_from_world
    shift = abs(pose[0, 3]) + abs(pose[1, 3]) + abs(pose[2, 3])
    for position in range(len(parents)):
        left, front, bottom, right, back, top = children(nodes, first + parents[position])
        x, y, z = (left + right) * 0.5, (front + back) * 0.5, (bottom + top) * 0.5
        diagonal = right - left, back - front, top - bottom
        # Both the centre and the points are rounded on their way into the scanner's frame.
        slack = (magnitude(x) + magnitude(y) + magnitude(z) + shift) * (2 * ROUNDING)
        radius = sqrt(dot(diagonal, diagonal)) * (0.5 * _STRETCH) + slack
        present = convert(left <= right, np.uint8)
        near = _near_balls(in_scanner_frame(pose, (x, y, z)), radius, present, scanner, index)
        while near:
            found[count] = LANES * parents[position] + first_lane(near)
            count, near = count + 1, near & (near - 1)
    return count


@inlined
def _near_balls(
    centre: Triple, size: Lanes, present: Lanes, scanner: Scanner, index: BeamIndex
) -> int:
    """A ball is like a point whose beams are wider by the ball's radius."""
    direction, length = direction_and_range(centre)
    radius = size + beam_radius(scanner, length + size)
    wanted, chord = in_sight(scanner, index, direction, length, radius, present)
    if not bits(wanted > 0):
        return 0
    cells = shared_cells(cells_around(index, direction, chord), wanted)
    if count_beams(index, cells, _FEW_BEAMS) > _FEW_BEAMS:
        needed = where(wanted > 0, range_needed(scanner, length, radius), 0)
        return bits((wanted > 0) & are_reached(index, cells, needed))
    # If a ball holds the scanner, beams that point away from its centre matter too.
    balls, near = Ball(centre, radius * radius), bits(chord > LONGEST_CHORD)
    reach = _RADII_TO_END * radius + scanner.reach * (1 + ROUNDING)
    for row in range(cells.first_row, cells.last_row + 1):
        start, stop = beams_in_row(index, row, cells)
        for number in range(np.uint64(start), np.uint64(stop)):
            distances, ahead = meet(one_beam(index.beams, number), balls)
            near |= bits((ahead > 0) | (distances <= reach * reach))
    return near & bits(wanted > 0)
