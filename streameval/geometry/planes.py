"""The planes that best fit small sets of points, and turning their normals to one side."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]  # xx, yy, zz, xy, xz, yz
DISC = 9  # numbers that describe one; its parts start here:
CENTRE, NORMAL, LOWEST, HIGHEST, RADIUS = 0, 3, 6, 7, 8
DISC_ROUNDING = 1e-13  # well above the relative error of a few float64 steps
_LEVEL = 0.9  # the least upward part of a normal of ground
_LEAST_GROUND = 0.08  # of a surface's area. A ball has 0.05 that level, and a cube 0.17
_LEAST_SLOPE = 0.1  # the mean upward part of a surface's normals, below which it is upright
_ENCLOSING = 0.6  # the mean cosine between the normals and the directions from the middle


def plane_normals(neighbourhoods: Array) -> Array:
    """The unit normal of each (k, 3) float64 set. Where no plane is defined, it is (0, 0, 1)."""
    normals = np.empty((len(neighbourhoods), 3))
    _fit(neighbourhoods, normals)
    return normals


@np.errstate(over="ignore", invalid="ignore")
def dots(a: Array, b: Array) -> Array:
    """Of vectors along the last axis. Unlike `einsum`, it rounds alike on every processor."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def enclosing_discs(points: Array, size: int) -> Array:
    """A flat cylinder around each `size` consecutive float64 points, safe against rounding.

    Its row holds a centre, a unit normal, the lowest and highest offset along that, and a radius.
    """
    discs = np.empty((-(-len(points) // size), DISC))
    _enclose(points, size, discs)
    return discs


@kernel
def _enclose(points: Array, size: int, discs: Array) -> None:
    for number in range(len(discs)):
        part, disc = points[number * size : (number + 1) * size], discs[number]
        scatter = _scatter(part)
        normal = _eigenvector(scatter, _least_eigenvalue(scatter))
        centre = _mean(part)
        lowest, highest, widest = math.inf, -math.inf, 0.0
        for row in range(len(part)):
            offset = part[row, 0] - centre[0], part[row, 1] - centre[1], part[row, 2] - centre[2]
            height, squared_aside = along_and_aside(offset, normal)
            lowest, highest = min(lowest, height), max(highest, height)
            widest = max(widest, squared_aside)
        radius = math.sqrt(widest)
        margin = DISC_ROUNDING * (radius + abs(lowest) + abs(highest))
        for axis in range(3):
            disc[CENTRE + axis], disc[NORMAL + axis] = centre[axis], normal[axis]
        disc[LOWEST], disc[HIGHEST] = lowest - margin, highest + margin
        disc[RADIUS] = radius + margin


@inlined
def along_and_aside(offset: tuple[Any, Any, Any], normal: Vector) -> tuple[Any, Any]:
    """How far an offset goes along a unit normal, and the square of how far beside it."""
    (x, y, z), (a, b, c) = offset, normal
    along = x * a + y * b + z * c
    u, v, w = x - along * a, y - along * b, z - along * c
    return along, u * u + v * v + w * w


@inlined
def _mean(points: Array) -> Vector:
    x = y = z = 0.0
    for row in range(len(points)):
        x, y, z = x + points[row, 0], y + points[row, 1], z + points[row, 2]
    return x / len(points), y / len(points), z / len(points)


@kernel
def _fit(neighbourhoods: Array, normals: Array) -> None:
    for number in range(len(normals)):
        scatter = _scatter(neighbourhoods[number])
        normal = normals[number]
        normal[0], normal[1], normal[2] = _eigenvector(scatter, _least_eigenvalue(scatter))


@inlined
def _scatter(points: Array) -> Symmetric:
    """Summed around the first point, so that far coordinates lose nothing."""
    x = y = z = xx = yy = zz = xy = xz = yz = 0.0
    for row in range(len(points)):
        point, first = points[row], points[0]
        u, v, w = point[0] - first[0], point[1] - first[1], point[2] - first[2]
        x, y, z = x + u, y + v, z + w
        xx, yy, zz = xx + u * u, yy + v * v, zz + w * w
        xy, xz, yz = xy + u * v, xz + u * w, yz + v * w
    return _centred((x, y, z), (xx, yy, zz, xy, xz, yz), len(points))


@inlined
def normal_of_sums(sums: Vector, products: Symmetric, count: float) -> Vector:
    """As `plane_normals`, from the sums of some points and of their coordinates' products."""
    scatter = _centred(sums, products, count)
    return _eigenvector(scatter, _least_eigenvalue(scatter))


@inlined
def _centred(sums: Vector, products: Symmetric, count: float) -> Symmetric:
    (x, y, z), (xx, yy, zz, xy, xz, yz) = sums, products
    u, v, w = x / count, y / count, z / count
    return xx - u * x, yy - v * y, zz - w * z, xy - u * y, xz - u * z, yz - v * z


@inlined
def _least_eigenvalue(matrix: Symmetric) -> float:
    """By the trigonometric solution of the characteristic cubic."""
    xx, yy, zz, xy, xz, yz = matrix
    mean = (xx + yy + zz) / 3
    a, b, c = xx - mean, yy - mean, zz - mean
    spread = math.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    determinant = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
    cosine = determinant / (2 * spread * spread * spread + 1e-300)
    return mean + 2 * spread * math.cos((math.acos(min(max(cosine, -1.0), 1.0)) + 2 * math.pi) / 3)


@inlined
def _eigenvector(matrix: Symmetric, eigenvalue: float) -> Vector:
    """It is at right angles to the shifted matrix's rows; the longest cross product is surest."""
    xx, yy, zz, xy, xz, yz = matrix
    a, b, c = (xx - eigenvalue, xy, xz), (xy, yy - eigenvalue, yz), (xz, yz, zz - eigenvalue)
    best, longest = (0.0, 0.0, 0.0), 0.0
    for x, y, z in cross(a, b), cross(a, c), cross(b, c):
        length = math.sqrt(x * x + y * y + z * z)
        if longest < length < math.inf:
            best, longest = (x, y, z), length
    return (best[0] / longest, best[1] / longest, best[2] / longest) if longest else (0.0, 0.0, 1.0)


@inlined
def cross(p: Vector, q: Vector) -> Vector:
    return p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]


class Facing(NamedTuple):
    """Whether a surface's normals must be turned (-1) or not (1), and what tells so."""

    sign: int
    by: Literal["ground", "floor", "outside", "nothing"]


def agreement(normals: Array, others: Array, gaps: Array, blur: Array) -> Array:
    """From -1 to 1: whether two normals lie on the same side.

    One is mirrored in the plane between the two points, as it would turn along an arc (Xie and
    others, 2003). So two faces of a box agree across its edge. Gaps below `blur` tell no plane.
    """
    turn = 2 * dots(normals, gaps) * dots(others, gaps) / (dots(gaps, gaps) + blur * blur)
    return dots(normals, others) - turn


def joined(count: int, first: Array, second: Array, votes: Array) -> tuple[Array, Array]:
    """Each point's connected surface, by number, and the sign that makes its normal agree there.

    Each link between two points votes. Every group joins the neighbour on which its votes are
    clearest, until none is left (Borůvka's way), so a few wrong links cannot turn half a surface.
    """
    groups, signs = np.arange(count), np.ones(count)
    while (apart := (first != second) & (votes != 0)).any():
        first, second, votes = first[apart], second[apart], votes[apart]
        keys = np.minimum(first, second) * count + np.maximum(first, second)
        pairs, pair_of = np.unique(keys, return_inverse=True)
        (first, second), votes = np.divmod(pairs, count), np.bincount(pair_of, votes)
        roots, turns = _hooked(count, first, second, votes)
        groups, signs = roots[groups], signs * turns[groups]
        first, second, votes = roots[first], roots[second], votes * turns[first] * turns[second]
    return np.unique(groups, return_inverse=True)[1], signs


def _hooked(count: int, first: Array, second: Array, votes: Array) -> tuple[Array, Array]:
    """For each group: the one that it ends up in, and its sign there."""
    order = np.argsort(-np.abs(votes), kind="stable")[: np.count_nonzero(votes)]
    ends = np.stack([first[order], second[order]], axis=1).reshape(-1)
    members, best = np.unique(ends, return_index=True)
    own = np.arange(count)
    parents, turns = own.copy(), np.ones(count)
    parents[members], turns[members] = ends[best ^ 1], np.sign(votes[order[best // 2]])
    is_root = (parents[parents] == own) & (own <= parents)  # of two that chose each other
    parents[is_root], turns[is_root] = own[is_root], 1
    while (parents[parents] != parents).any():
        parents, turns = parents[parents], turns * turns[parents]
    return parents, turns


def ground_links(surfaces: Array, normals: Array, is_ground: Array) -> tuple[Array, Array, Array]:
    """Links for `joined` that outvote all others, and put each surface's ground on one side.

    Without them, the side would turn over where a wall parts the ground.
    """
    members = np.flatnonzero(is_ground)
    _, firsts, surface_of = np.unique(surfaces[members], return_index=True, return_inverse=True)
    anchors = members[firsts[surface_of]]
    return members, anchors, len(surfaces) * np.sign(normals[members, 2] * normals[anchors, 2])


def facing(points: Array, normals: Array, areas: Array, may_be_room: bool) -> Facing:
    """For one surface, whose normals agree. Ground faces up, also under a ceiling."""
    weights = areas / areas.sum()

    def mean(values: Array, among: Array | slice = slice(None)) -> float:
        return float((values * weights)[among].sum() / weights[among].sum())

    rays = points - [mean(column) for column in points.T]
    outward = mean(dots(rays, normals)) / (mean(np.sqrt(dots(rays, rays))) or 1)
    up, down = normals[:, 2] > _LEVEL, normals[:, 2] < -_LEVEL
    less, more = sorted([weights[up].sum(), weights[down].sum()])
    if may_be_room and less > more / 5 and less + more > 2 * _LEAST_GROUND:
        return Facing(1 if mean(rays[:, 2], up) < mean(rays[:, 2], down) else -1, "floor")
    rise = mean(normals[:, 2])
    if abs(rise) > _LEAST_SLOPE:
        return Facing(1 if rise > 0 else -1, "ground")
    if abs(outward) > _ENCLOSING:
        return Facing(1 if outward > 0 else -1, "outside")
    return Facing(1, "nothing")
