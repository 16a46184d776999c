"""Thinning to a least spacing: in a random order, each survivor deletes its neighbours.

The order is that of a seeded hash of the coordinates, and the outcome is exactly that of one pass
over the whole cloud. A tile settles every point whose fate cannot depend on another tile. A settled
survivor has deleted all its neighbours, so the open points are a cloud of their own, a few percent
as large, which is cut up anew.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.drawing import drawn
from streameval.engine.storage.placing import cast
from streameval.engine.storage.sources import Source, each_run, row_count, surveyed
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.storage.tiles import Tile, TileStore
from streameval.engine.voxels.grouping import scrambled
from streameval.engine.voxels.settling import EVERYWHERE, NOWHERE, settle

_ROW_BYTES = 25  # with a share of the blocks' padding


class Spaced(NamedTuple):
    survivors: Source  # float64
    offered: int  # the finite points


def turns(points: Array, seed: int) -> Array:
    """When each float64 point is visited: the lowest first."""
    return scrambled(points, Random(seed).getrandbits(64))


def spaced(
    session: Session, storage: Storage, sources: Sequence[Source], radius: float, seed: int
) -> Spaced:
    """No two survivors are within `radius`, and every other point is within it of one."""
    spool = storage.spool(_ROW_BYTES * row_count(sources), shares.THINNED)
    thinning = _Thinning(session, SpooledRows(spool, 3, dtype=float), radius, seed)
    with session.scope():
        left, offered = thinning.by_tiles(sources)
        before = offered
        while left.count:
            if left.count > before / 2:
                left = thinning.by_leaders(left)
            left, before = thinning.by_tiles([left])
    spool.trim()
    return Spaced(surveyed(session, len(thinning.survivors), thinning.survivors.read), offered)


class _Thinning(NamedTuple):
    """Each round adds to `survivors`, and returns the points that it leaves open."""

    session: Session
    survivors: SpooledRows
    radius: float
    seed: int

    def by_tiles(self, sources: Sequence[Source]) -> tuple[Source, int]:
        """Also returns the number of finite points."""
        session = self.session

        def thin(tile: Tile) -> None:
            region = store.tiling.inside(tile)
            kept, undecided = self._settle(cast(store.rows(tile), np.float64), region)
            self.survivors.append(kept)
            left.append(undecided)

        spool = session.spool(_ROW_BYTES * row_count(sources), shares.BORDERS)
        left = SpooledRows(spool, 3, dtype=float)
        with session.scope():
            store = TileStore(session, sources, session.plan.chunk_points)
            session.each(thin, store.tiles)
        spool.trim()
        return surveyed(session, len(left), left.read), store.count

    def by_leaders(self, source: Source) -> Source:
        """For points so crowded that tiles are all border. The first in turn depend on no other."""
        session, size = self.session, self.session.plan.chunk_points
        first = drawn(session, [source], size, partial(turns, seed=self.seed))
        leaders, _ = self._settle(first, EVERYWHERE)
        self.survivors.append(leaders)

        def sift(rows: Array) -> None:
            for part in np.array_split(rows, len(rows) // size + 1):
                left.append(self._settle(np.vstack([leaders, part]), NOWHERE, len(leaders))[1])

        spool = session.spool(_ROW_BYTES * source.count, shares.BORDERS)
        left = SpooledRows(spool, 3, dtype=float)
        each_run(session, [source], sift)
        spool.trim()
        return surveyed(session, len(left), left.read)

    def _settle(self, points: Array, region: Array, leaders: int = 0) -> tuple[Array, Array]:
        return settle(points, turns(points, self.seed), self.radius, region, leaders)
