"""Rows that any thread can read, any number of times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array
from streameval.engine.session import Session
from streameval.engine.spool import Spool, SpooledRows
from streameval.formats.cloud import Cloud

_GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Source:
    """`sample` has one row in every `Plan.sample_step`."""

    count: int
    read: Callable[[int, int], Array]
    sample: Array

    def mapped(self, change: Callable[[Array], Array]) -> "Source":
        """`change` works row by row, and leaves its argument as it is."""
        return Source(self.count, lambda *rows: change(self.read(*rows)), change(self.sample))


def spans(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def surveyed(session: Session, count: int, read: Callable[[int, int], Array]) -> Source:
    return Source(count, read, _sample(session, count, read, session.plan.sample_step))


def spooled(session: Session, spool: Spool, chunks: Iterable[Array]) -> Source:
    """Keep a stream of points, so that slow formats are decoded only once."""
    rows = SpooledRows(spool, 3)
    for chunk in chunks:
        session.check()
        rows.append(chunk)
    return surveyed(session, len(rows), rows.read)


def cloud_source(session: Session, spool: Spool, cloud: Cloud) -> Source:
    """A cloud's coordinates as stored."""
    if cloud.count is None:
        return spooled(session, spool, cloud.chunks(session.plan.chunk_points))
    return surveyed(session, cloud.count, cloud.read)


def finite_sample(session: Session, sources: Sequence[Source], size: int) -> Array:
    """Up to about `size` finite points, as float64, spread evenly over the sources."""
    step = max(1, -(-sum(source.count for source in sources) // size))
    parts = [_sample(session, source.count, source.read, step) for source in sources]
    points = np.concatenate([np.empty((0, 3)), *parts])
    return points[np.isfinite(points).all(axis=1)]


def count_finite(session: Session, sources: Sequence[Source]) -> int:
    def count(job: tuple[Source, tuple[int, int]]) -> int:
        finite = np.isfinite(job[0].read(*job[1]))
        return int(np.count_nonzero(finite[:, 0] & finite[:, 1] & finite[:, 2]))

    size = session.plan.chunk_points
    return sum(session.each(count, [(s, span) for s in sources for span in spans(s.count, size)]))


def _sample(session: Session, count: int, read: Callable[[int, int], Array], step: int) -> Array:
    """One row from each `step`, at a varying place so as not to beat with a scanner's columns."""

    def pick(span: tuple[int, int]) -> Array:
        strides = np.arange(span[0] // step, -(-span[1] // step))
        rows = strides * step + (strides * _GOLDEN % 1 * step).astype(np.int64) - span[0]
        return read(*span)[rows[(rows >= 0) & (rows < span[1] - span[0])]]

    return np.concatenate(session.each(pick, spans(count, session.plan.chunk_points) or [(0, 0)]))
