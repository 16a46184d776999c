"""Rows that any thread can read, any number of times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.spool import Spool
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.formats.clouds.cloud import Chunk, Cloud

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

    def part(self, first: int, stop: int) -> "Source":
        """Some of the rows. Its sample may take in one row from beyond each end."""
        low, high = len(self.sample) * first // self.count, len(self.sample) * stop // self.count
        sample = self.sample[low : high + 1]
        return Source(
            stop - first, lambda start, end: self.read(first + start, first + end), sample
        )


@dataclass(frozen=True)
class Run:
    """Consecutive rows of a source."""

    source: Source
    start: int
    stop: int

    def read(self) -> Array:
        return self.source.read(self.start, self.stop)


def spans(count: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def row_count(sources: Iterable[Source]) -> int:
    return sum(source.count for source in sources)


def runs_of(sources: Sequence[Source], length: int) -> list[Run]:
    return [Run(source, *span) for source in sources for span in spans(source.count, length)]


def surveyed(session: Session, count: int, read: Callable[[int, int], Array]) -> Source:
    return Source(count, read, _sample(session, count, read, session.plan.sample_step))


def decoded(session: Session, spool: Spool, chunks: Iterable[Chunk]) -> SpooledRows:
    """Keep a stream of points, so that slow formats are decoded only once."""
    return SpooledRows(spool, 3, session.workers.each(lambda chunk: spool.append(chunk()), chunks))


def cloud_source(session: Session, spool: Spool, cloud: Cloud) -> Source:
    """A cloud's coordinates as stored."""
    if cloud.count is not None:
        return surveyed(session, cloud.count, cloud.read)
    rows = decoded(session, spool, cloud.compact_chunks(session.plan.chunk_points))
    return surveyed(session, len(rows), rows.read).mapped(cloud.expanded)


def finite_sample(session: Session, sources: Sequence[Source], size: int) -> Array:
    """Up to about `size` finite points, as float64, spread evenly over the sources."""
    step = max(1, -(-row_count(sources) // size))
    parts = [_sample(session, source.count, source.read, step) for source in sources]
    return np.concatenate([np.empty((0, 3)), *(part[are_finite(part)] for part in parts)])


def each_run(
    session: Session, sources: Sequence[Source], visit: Callable[[Array], Any]
) -> list[Any]:
    return session.each(lambda run: visit(run.read()), runs_of(sources, session.plan.run_points))


def count_finite(session: Session, sources: Sequence[Source]) -> int:
    return sum(each_run(session, sources, lambda rows: int(np.count_nonzero(are_finite(rows)))))


def are_finite(points: Array) -> Array:
    """Several times faster than `all` along the short axis."""
    finite = np.isfinite(points)
    return finite[:, 0] & finite[:, 1] & finite[:, 2]


def _sample(session: Session, count: int, read: Callable[[int, int], Array], step: int) -> Array:
    """One row from each `step`, at a varying place so as not to beat with a scanner's columns."""

    def pick(span: tuple[int, int]) -> Array:
        strides = np.arange(span[0] // step, -(-span[1] // step))
        rows = strides * step + (strides * _GOLDEN % 1 * step).astype(np.int64) - span[0]
        return read(*span)[rows[(rows >= 0) & (rows < span[1] - span[0])]]

    return np.concatenate(session.each(pick, spans(count, session.plan.run_points) or [(0, 0)]))
