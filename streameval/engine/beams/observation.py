"""What the laser beams of any number of scans say about each point of a forest."""

import threading
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.engine.beams.culling import leaves_in_sight, tiles_in_sight
from streameval.engine.beams.index import BeamIndex
from streameval.engine.beams.overflowing import SAFE_COORDINATE, Fan, observe_overflowing
from streameval.engine.beams.scanner import Scanner
from streameval.engine.beams.sectors import Sector
from streameval.engine.beams.trials import Batch, merge_states, try_leaves
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import run_to_end, stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import padded
from streameval.engine.search.tree import NODE, as_nodes
from streameval.engine.storage.shelves import Shelves, by_shelf
from streameval.engine.voxels.states import unobserved


class _Workbench(threading.local):
    """Each thread's own arrays, for tiles of up to `most` leaves."""

    def __init__(self, most: int) -> None:
        self.lists, self.batch = np.empty((2, most), np.int64), Batch.empty()
        self.leaves = np.empty((2 * most, 2), np.int64)
        self.found = np.empty(LANES * len(self.leaves), np.uint8)


class BeamStates:
    """The state of every point in a forest. States merge in any order, so scans come in pieces.

    Only merging takes a lock. What a thread reads meanwhile may be out of date, but is never wrong.
    """

    def __init__(
        self, session: Session, forest: Forest, tolerances: Array, radius: float, tangent: float
    ) -> None:
        self._forest, self._squared_tolerances = forest, tolerances * tolerances
        self._beam = np.float32(radius), np.float32(tangent), tolerances[-1]
        self._tile_nodes = as_nodes(forest.boxes)
        self._furthest = np.abs(forest.boxes).max(axis=1)
        spool = session.spool(forest.count + 128 * len(forest), shares.STATES)
        state = unobserved(len(tolerances))
        fresh = (np.full(padded(tile.count), state, np.uint8) for tile in forest.tiles)
        self.states = Shelves(spool, [spool.append(states) for states in fresh], np.uint8)
        self._shelves = list(zip(forest.trees.shelf_of, self.states.shelf_of, strict=True))
        locks = {shelf: threading.Lock() for shelf in set(self.states.shelf_of)}
        self._locks = [locks[shelf] for shelf in self.states.shelf_of]
        self._work = _Workbench(session.plan.tile_points // 8 + 2 * LANES)

    def observe(self, sector: Sector) -> None:
        """From any thread."""
        scanner, index = Scanner(sector.scan_from_world, *self._beam), sector.index()
        near = np.empty(len(self._forest), np.int64)
        parents = np.arange(len(self._tile_nodes) // NODE)
        count = tiles_in_sight(self._tile_nodes, parents, scanner, index, near)
        for tiles in by_shelf(near[:count].tolist(), self._shelves):
            self._observe_tiles(tiles, scanner, index)
        self._observe_overflowing(scanner, index)

    def _observe_tiles(self, tiles: Array, scanner: Scanner, index: BeamIndex) -> None:
        grove, work, first_states = self._forest.grove(tiles[0]), self._work, self.states.starts
        while len(tiles):
            count, done = leaves_in_sight(
                grove, tiles, first_states, scanner, index, work.lists, work.leaves
            )
            if count:
                leaves, states = work.leaves[:count], self.states.around(tiles[0])
                beams = scanner, index, self._squared_tolerances
                run_to_end(
                    partial(try_leaves, grove.data, states, leaves, *beams, work.batch, work.found)
                )
                with self._locks[tiles[0]]:
                    merge_states(leaves, work.found, states)
            tiles = tiles[done:]
            stop_if_cancelled()

    def _observe_overflowing(self, scanner: Scanner, index: BeamIndex) -> None:
        station = np.abs(scanner.scan_from_world[:, 3]).max()
        numbers = np.flatnonzero(np.maximum(self._furthest, station) > SAFE_COORDINATE).tolist()
        if numbers:
            beams = scanner, Fan.build(index), self._squared_tolerances
            for number in numbers:
                stop_if_cancelled()
                with self._locks[number]:
                    tree, states = self._forest.tree(number), self.states.of(number)
                    run_to_end(partial(observe_overflowing, tree, *beams, states, self._work.lists))
