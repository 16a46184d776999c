"""Where each region lies in each sorted run: a table that grows with the square of the input."""

import weakref
from collections.abc import Callable

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import spans
from streameval.engine.storage.spool import ALIGNMENT, Spool, aligned

_PAGE_NUMBERS = 1 << 20  # a page is as many runs as fit in these; all but the first page spill


class Directory:
    """It has storage of its own, so that it lasts as long as anything refers to it."""

    def __init__(
        self, session: Session, regions: int, runs: int, sort: Callable[[int], Array], work: int
    ) -> None:
        """`sort` is called for each run, and returns what `Partition.sort` does."""
        self._runs, self._width = runs, max(1, min(runs, _PAGE_NUMBERS // (regions + 2)))
        page = np.zeros((regions + 2, self._width), np.int32)
        self._spool = Spool(aligned((page.nbytes + ALIGNMENT,), np.uint8), session.plan.scratch)
        weakref.finalize(self, self._spool.close)
        self.kept = np.zeros(runs, np.int64)  # the rows of each run that have finite keys
        self.counts = np.zeros(regions, np.int64)  # and of each region

        def enter(run: int) -> None:
            page[:, run % self._width] = sort(run)

        addresses = []
        for first, stop in spans(runs, self._width):
            session.each(enter, range(first, stop), work * (stop - first) / runs)
            self.kept[first:stop] = page[regions, : stop - first]
            self.counts += np.diff(page[:-1, : stop - first].sum(axis=1, dtype=np.int64))
            addresses.append(self._spool.append(page).address)
        self._pages = np.array(addresses, np.int64)

    def bounds(self, region: int) -> tuple[Array, Array]:
        """Where a region starts in each run, and where it stops."""
        rows, row_bytes = np.empty((len(self._pages), 2, self._width), np.int32), 4 * self._width
        sizes = np.full(len(rows), 2 * row_bytes)
        self._spool.transfer(self._pages + region * row_bytes, sizes, rows)
        starts, stops = rows.swapaxes(0, 1).astype(np.int64, "C").reshape(2, -1)[:, : self._runs]
        return starts, stops
