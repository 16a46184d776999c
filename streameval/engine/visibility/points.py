"""Sources of points as pieces, and the way back from their sightings to their rows."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import Source, spans
from streameval.engine.storage.spool import Spool
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.visibility.pieces import Piece, Pieces, PieceWriter
from streameval.engine.visibility.sightings import Sightings


class _Run(NamedTuple):
    source: int
    start: int
    stop: int


class ViewedPoints(Pieces):
    """The pieces of some sources, each of which a matrix takes to the cameras' world."""

    def __init__(self, session: Session, sources: Sequence[Source], matrices: Sequence[Array]):
        writer, size = PieceWriter(session, shares.VIEWED), session.plan.run_points

        def write(run: _Run) -> Piece | None:
            return writer.write(sources[run.source].read(run.start, run.stop), matrices[run.source])

        runs = [_Run(n, *span) for n, it in enumerate(sources) for span in spans(it.count, size)]
        pieces = session.each(write, runs)
        super().__init__(writer, pieces)
        self._sources = len(sources)
        numbers = count()
        self._runs = {
            run: next(numbers) if piece else None for run, piece in zip(runs, pieces, strict=True)
        }

    def finite_counts(self) -> list[int]:
        counts = [0] * self._sources
        for run, piece in self._runs.items():
            counts[run.source] += 0 if piece is None else self.all[piece].count
        return counts

    def flags(self, spool: Spool, sightings: Sightings, least: int) -> list[SpooledRows]:
        """For each source, an (n, 1) column that says which rows `least` cameras see."""
        columns = [SpooledRows(spool, 1, dtype=bool) for _ in range(self._sources)]
        for run, piece in self._runs.items():
            flags = np.zeros(run.stop - run.start, bool)
            if piece is not None:
                flags[self.order(piece)] = sightings.counts(piece) >= least
            columns[run.source].append(flags[:, None])
        return columns
