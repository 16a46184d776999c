"""Scans cut into sectors by direction: passed through once, or kept for many evaluations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from streameval.aliases import Array
from streameval.engine.beams.index import BeamIndex, directions
from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.session import Session
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.sources import Source, row_count, spans
from streameval.engine.storage.spool import Block, Spool
from streameval.engine.storage.tiles import Tile, TileStore

# A small scan is cut up too, because a wide sector is bent and rules little out.
_SECTORS, _LEAST = 24, 4096
_FEW_RUNS = 4  # a scan with no more cannot keep many threads busy
_SCANS_EACH = 4  # small scans that a thread cuts before their sectors are visited
_KEPT_BYTES = 17  # per beam: its end, and a share of the grid


@dataclass(frozen=True)
class Scan:
    """float32 points around their scanner, and its float32 pose."""

    source: Source
    world_from_scan: Array

    @property
    def scan_from_world(self) -> Array:
        """By transposing, with the official program's rounding."""
        rotation = self.world_from_scan[:3, :3].T
        x, y, z = (rotation * -self.world_from_scan[:3, 3]).T
        return np.ascontiguousarray(np.c_[rotation, x + (y + z)])


@dataclass(frozen=True)
class Sector:
    scan_from_world: Array
    count: int
    index: Callable[[], BeamIndex]


def pass_sectors(
    session: Session, scans: Sequence[Scan], visit: Callable[[list[Sector]], None]
) -> None:
    """Visit the sectors of some scans at a time. They last only for that visit."""

    def cut(scan: Scan) -> list[Sector]:
        size = min(session.plan.tile_points, scan.source.count // _SECTORS + _LEAST)
        store = TileStore(session, [scan.source], size, directions, spool)
        pose = scan.scan_from_world
        return [Sector(pose, tile.count, partial(_built, store, tile)) for tile in store.tiles]

    with session.scope():
        spool = session.spool()
        for batch in _batches(scans, session.plan):
            spool.clear()
            visit(list(chain.from_iterable(session.each(cut, batch))))


def _batches(scans: Sequence[Scan], plan: Plan) -> list[list[Scan]]:
    """All threads share the cutting of a large scan. Small ones are cut side by side."""
    few = _FEW_RUNS * plan.run_points
    small = [scan for scan in scans if scan.source.count <= few]
    batches = [small[first:stop] for first, stop in spans(len(small), _SCANS_EACH * plan.threads)]
    return batches + [[scan] for scan in scans if scan.source.count > few]


def kept_sectors(session: Session, storage: Storage, scans: Sequence[Scan]) -> list[Sector]:
    """Those of all scans, already sorted. They last as long as `storage`."""
    spool = storage.spool(_KEPT_BYTES * row_count(scan.source for scan in scans) + (1 << 16))

    def keep(sector: Sector) -> Sector:
        index = sector.index()
        blocks = spool.append(index.ends), spool.append(index.starts)
        return replace(sector, index=partial(_restored, spool, index.emptied(), *blocks))

    kept: list[Sector] = []
    pass_sectors(session, scans, lambda sectors: kept.extend(session.each(keep, sectors)))
    return kept


def _built(store: TileStore, tile: Tile) -> BeamIndex:
    return BeamIndex.build(store.rows(tile))


def _restored(spool: Spool, emptied: BeamIndex, ends: Block, starts: Block) -> BeamIndex:
    return emptied.refilled(spool.view(ends), spool.view(starts))
