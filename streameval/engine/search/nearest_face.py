"""Which face is nearest to each point, once its distance is known.

Beside an edge or a corner several faces are equally near. The one that the point faces most
squarely counts, because only that one is sure to have the point on the correct side. Remaining
ties go by the normal and then the offset, so that the order of the faces decides nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    bits,
    convert,
    first_lane,
    largest,
    load,
    magnitude,
    store,
)
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.search.face_leaves import hopeful_lanes, leaf_faces, to_faces
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import leaf_point, leaf_points, padded
from streameval.engine.search.tree import DEPTH, Tree, child
from streameval.engine.search.walk import (
    SPARE_VISITS,
    USUAL_VISITS,
    Search,
    closest_leaf,
    may_improve,
    next_leaf,
    walk_from,
)
from streameval.geometry.planes import cross
from streameval.geometry.triangles import FlatTriangles, Vectors, inner

# The columns of a candidate, in the order in which they decide.
_HAS_AREA, _HEIGHT, _NORMAL, _OFFSET, _COLUMNS = 0, 1, 2, 5, 8
# A distance errs by about 1e-16 of itself and of the face's size. Within these, faces are tied.
_TIE_SHARE, _TIE_LENGTH = 1e-12, 1e-12


class NearestFaces(NamedTuple):
    """A row for each query. Without a face in reach, the distance is infinite, the rest NaN."""

    distances: Array
    offsets: Array  # from the nearest point of the mesh to the query
    normals: Array  # unit vectors, by the right-hand rule; (0, 0, 1) for a face without area


def nearest_faces(queries: Tree, forests: Sequence[Forest], distances: Array) -> NearestFaces:
    in_reach = np.isfinite(distances)
    bounds = np.zeros(padded(queries.size))
    bounds[: queries.size][in_reach] = (distances[in_reach] * (1 + _TIE_SHARE) + _TIE_LENGTH) ** 2
    best = np.full((queries.size, _COLUMNS), -np.inf)
    for forest in forests:
        _search(queries, forest, bounds, best)
    best[best[:, _HAS_AREA] == 0, _NORMAL:_OFFSET] = 0, 0, 1
    best[~in_reach] = np.nan
    return NearestFaces(distances, best[:, _OFFSET:], best[:, _NORMAL:_OFFSET])


def _search(queries: Tree, forest: Forest, bounds: Array, best: Array) -> None:
    reach, is_long, work = bounds.max(), False, np.empty((_COLUMNS, LANES))
    for number, gap in zip(*forest.nearest_first(queries.box), strict=True):
        if gap >= reach:
            break
        tree, packet, packets = forest.tree(number), 0, len(bounds) // LANES
        corners = tree.points.reshape(3, -1)
        while packet < packets:
            stop_if_cancelled()
            discs = forest.discs(number) if is_long else None
            packet = _search_tree(queries, packet, tree, corners, discs, bounds, best, work)
            is_long |= packet < packets


@kernel
def _search_tree(
    queries: Tree,
    first: int,
    tree: Tree,
    corners: Array,
    discs: Array | None,
    bounds: Array,
    best: Array,
    work: Array,
) -> int:
    """Try all faces within `bounds`, from the packet `first` on. Returns the one to go on with."""
    allowance = SPARE_VISITS
    for packet in range(first, len(bounds) // LANES):
        bound, box = load(bounds, LANES * packet), child(queries.nodes, 0, packet)
        search = Search(leaf_points(queries.points, packet), box, bound, largest(bound))
        if may_improve(tree, discs, DEPTH, 0, search, None):
            allowance += USUAL_VISITS
            walk = walk_from(closest_leaf(tree, box))
            while True:
                leaf, walk = next_leaf(tree, discs, walk, search, None)
                if leaf < 0:
                    break
                lanes = hopeful_lanes(search, tree, leaf)
                _try_leaf(queries, packet, lanes, corners, leaf, bounds, best, work)
                allowance -= 1
        if allowance < 0:
            return packet + 1
    return len(bounds) // LANES


@inlined
def _try_leaf(
    queries: Tree,
    packet: int,
    pending: int,
    corners: Array,
    leaf: int,
    bounds: Array,
    best: Array,
    work: Array,
) -> None:
    triangles, boxes = leaf_faces(corners, leaf)
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        point, row = leaf_point(queries.points, packet, lane), LANES * packet + lane
        squared, offsets = to_faces(triangles, boxes, point)
        tied = bits(squared < bounds[row])
        if tied:
            _describe(triangles, offsets, work)
            _keep_best(work, tied, best[row])


@inlined
def _describe(triangles: FlatTriangles, offsets: Vectors, candidates: Array) -> None:
    """Each face is a column of `candidates`."""
    normals = cross(triangles.along, triangles.across)
    store(candidates[_HAS_AREA], 0, convert(triangles.height > 0, np.float64))
    store(candidates[_HEIGHT], 0, magnitude(inner(offsets, normals)))
    for axis in range(3):
        store(candidates[_NORMAL + axis], 0, normals[axis])
        store(candidates[_OFFSET + axis], 0, offsets[axis])


@inlined
def _keep_best(candidates: Array, tied: int, best: Array) -> None:
    while tied:
        face, tied = first_lane(tied), tied & (tied - 1)
        column = 0
        while column < _COLUMNS - 1 and candidates[column, face] == best[column]:
            column += 1
        if candidates[column, face] > best[column]:
            for column in range(_COLUMNS):
                best[column] = candidates[column, face]
