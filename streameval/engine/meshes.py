"""A mesh's surface as a source of points."""

from collections.abc import Iterator

import numpy as np

from streameval.aliases import Array
from streameval.engine.placing import moved
from streameval.engine.session import Session
from streameval.engine.sources import Source, spooled
from streameval.engine.spool import Spool, SpooledRows
from streameval.errors import InputError
from streameval.formats.cloud import Cloud
from streameval.geometry.sampling import sampling_effort, surface_samples

MOST_SAMPLES = 1_000_000_000


def surface_source(
    session: Session, spool: Spool, mesh: Cloud, world_from_stored: Array, spacing: float, seed: int
) -> Source:
    """float64 samples in the world frame, about one per `spacing²`."""
    size = session.plan.chunk_points

    def triangles() -> Iterator[Array]:
        for corners in mesh.triangles(size):
            session.check()
            if len(corners) and not 0 <= corners.min() <= corners.max() < len(vertices):
                raise InputError(mesh.name, f"a face names a vertex beyond its {len(vertices):,}")
            for start in range(0, len(corners), size):
                stored = vertices.take(corners[start : start + size].ravel())
                yield moved(stored, world_from_stored, np.float64).reshape(-1, 3, 3)

    with session.scope():
        vertices = SpooledRows(session.spool(), 3)
        for chunk in mesh.chunks(size):
            vertices.append(chunk)
        effort = sum(sampling_effort(part, spacing) for part in triangles())
        if not effort <= MOST_SAMPLES:
            raise InputError(
                mesh.name,
                f"would give about {effort:.2g} samples at a spacing of {spacing:g} m, and the "
                f"limit is {MOST_SAMPLES:.0e}; check its units, or raise --sample-spacing",
            )
        parts = (surface_samples(part, spacing, seed, size) for part in triangles())
        return spooled(session, spool, (chunk for chunks in parts for chunk in chunks))
