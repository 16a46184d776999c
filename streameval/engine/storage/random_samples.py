"""A given number of independent points on meshes, uniform by area.

They are not spread evenly, on purpose: benchmarks' means include the gaps between random samples.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.runtime.session import Session
from streameval.engine.storage.meshes import Mesh
from streameval.engine.storage.spool import Block, Spool
from streameval.geometry.planes import cross


class Sampled(NamedTuple):
    points: Array  # none if no face with an area is kept
    faces: int
    kept: int


class _Batch(NamedTuple):
    mesh: Mesh
    offered: int
    faces: Block  # those that are kept
    ends: Block  # the running sum of their areas
    area: float


def random_samples(
    session: Session, meshes: Sequence[tuple[Mesh, Array]], count: int, seed: Sequence[int]
) -> Sampled:
    """Each mesh comes with a flag for each vertex. A face is kept if any corner's is set."""
    with session.scope():
        spool = session.spool()
        batches = [batch for mesh in meshes for batch in _batches(session, spool, *mesh)]
        faces = sum(it.offered for it in batches), sum(it.faces.shape[0] for it in batches)
        batches = [batch for batch in batches if batch.area]
        if not batches:
            return Sampled(np.empty((0, 3)), *faces)
        starts = np.cumsum([0, *(batch.area for batch in batches)])
        draws = np.random.default_rng(seed).random((3, count))
        places = np.sort(draws[0]) * starts[-1]
        firsts = [*np.searchsorted(places, starts[:-1]), count]

        def sample(number: int) -> Array:
            own = slice(firsts[number], firsts[number + 1])
            return _points(spool, batches[number], places[own] - starts[number], *draws[1:, own])

        return Sampled(np.concatenate(session.each(sample, range(len(batches)))), *faces)


def _batches(session: Session, spool: Spool, mesh: Mesh, flags: Array) -> list[_Batch]:
    def measure(faces: Array) -> _Batch:
        kept, ends = np.empty_like(faces, order="C"), np.empty(len(faces))
        count = _keep(mesh.corners(faces), faces, flags, kept, ends)
        area = float(ends[count - 1]) if count else 0
        return _Batch(
            mesh, len(faces), spool.append(kept[:count]), spool.append(ends[:count]), area
        )

    return session.workers.each(measure, mesh.faces())


def _points(spool: Spool, batch: _Batch, places: Array, s: Array, t: Array) -> Array:
    if not len(places):
        return np.empty((0, 3))
    places = places.clip(max=np.nextafter(batch.area, 0))
    chosen = np.searchsorted(spool.view(batch.ends), places, "right")
    corners = batch.mesh.corners(spool.view(batch.faces).take(chosen, axis=0))
    outside = s + t > 1  # of the triangle: the other half of its parallelogram is folded back
    s, t = np.abs(s - outside), np.abs(t - outside)
    return np.einsum("cn,nca->na", np.array([1 - s - t, s, t]), corners, order="C")


@kernel
def _keep(triangles: Array, faces: Array, flags: Array, kept: Array, ends: Array) -> int:
    count, total = 0, 0.0
    for number in range(len(faces)):
        if flags[faces[number, 0]] or flags[faces[number, 1]] or flags[faces[number, 2]]:
            a, b, c = triangles[number, 0], triangles[number, 1], triangles[number, 2]
            p, q = (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
            x, y, z = cross(p, q)
            area = math.sqrt(x * x + y * y + z * z) / 2
            total += area if math.isfinite(area) else 0
            for corner in range(3):
                kept[count, corner] = faces[number, corner]
            ends[count], count = total, count + 1
    return count
