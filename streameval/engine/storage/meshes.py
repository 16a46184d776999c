"""A mesh's surface as a source of points."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.storage.placing import cast, moved
from streameval.engine.storage.sources import Source, decoded, spans, surveyed
from streameval.engine.storage.spool import Block, Spool
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.errors import InputError
from streameval.formats.clouds.cloud import Chunk, Cloud
from streameval.geometry.crop import Volume
from streameval.geometry.sampling import EVERYWHERE, sampling_effort, surface_samples

MOST_SAMPLES = 1_000_000_000


def surface_source(
    session: Session,
    spool: Spool,
    mesh: Cloud,
    world_from_stored: Array,
    spacing: float,
    seed: int,
    crop: Volume | None = None,
) -> Source:
    """float64 samples in the world frame, about one per `spacing²`; none far outside `crop`."""
    box = _with_margin(crop.bounds, spacing) if crop else EVERYWHERE
    size, workers = session.plan.chunk_points, session.workers

    def batches() -> Iterator[Array]:
        for corners in mesh.triangles(size):
            yield from (corners[first:stop] for first, stop in spans(len(corners), size))

    def triangles(corners: Array) -> Array:
        if not 0 <= corners.min() <= corners.max() < len(vertices):
            raise InputError(mesh.name, f"a face names a vertex beyond its {len(vertices):,}")
        stored = vertices.take(corners.ravel())
        return moved(stored, world_from_stored, np.float64).reshape(-1, 3, 3)

    def sample(corners: Array) -> list[Block]:
        blocks = []
        for points in surface_samples(triangles(corners), spacing, seed, size, box):
            stop_if_cancelled()
            blocks.append(spool.append(points))
        return blocks

    with session.scope():
        chunks = (partial(_as_floats, chunk) for chunk in mesh.chunks(size))
        vertices = decoded(session, session.spool(), chunks)
        effort = sum(workers.each(lambda c: sampling_effort(triangles(c), spacing, box), batches()))
        if not effort <= MOST_SAMPLES:
            raise InputError(
                mesh.name,
                f"would give about {effort:.2g} samples at a spacing of {spacing:g} m, and the "
                f"limit is {MOST_SAMPLES:.0e}; check its units, or raise --sample-spacing",
            )
        samples = SpooledRows(spool, 3, chain(*workers.each(sample, batches())))
    return surveyed(session, len(samples), samples.read)


def _with_margin(box: Array, spacing: float) -> Array:
    """The crop itself decides on the samples at its border, which rounding may yet move inside."""
    margins = spacing + 1e-6 * np.abs(box)
    return box + np.repeat([-1, 1], 3) * margins


def _as_floats(chunk: Chunk) -> Array:
    points = chunk()
    return cast(points, np.float32 if points.dtype == np.float32 else np.float64)
