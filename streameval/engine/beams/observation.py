"""What the laser beams of any number of scans say about each point of a forest."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.engine.beams.index import BeamIndex
from streameval.engine.beams.kernels import near_children, observe_tree, work_arrays
from streameval.engine.beams.overflowing import SAFE_COORDINATE, Fan, observe_overflowing
from streameval.engine.beams.scanner import Scanner
from streameval.engine.beams.sectors import Sector
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import padded
from streameval.engine.search.tree import NODE, as_nodes
from streameval.engine.voxels.states import unobserved


class BeamStates:
    """The state of every point in a forest. States merge in any order, so scans come in pieces."""

    def __init__(
        self, session: Session, forest: Forest, tolerances: Array, radius: float, tangent: float
    ) -> None:
        self._session, self._forest = session, forest
        self._squared_tolerances = tolerances * tolerances
        self._beam = np.float32(radius), np.float32(tangent), tolerances[-1]
        self._tile_nodes = as_nodes(forest.boxes)
        self._furthest = np.abs(forest.boxes).max(axis=1)
        self._spool = session.spool(forest.count + 128 * len(forest), shares.STATES)
        state = unobserved(len(tolerances))
        fresh = (np.full(padded(tile.count), state, np.uint8) for tile in forest.tiles)
        self._blocks = [self._spool.append(states) for states in fresh]
        in_memory = (n for n, block in enumerate(self._blocks) if not block.is_spilled)
        self._held = {number: self._spool.view(self._blocks[number]) for number in in_memory}
        self._locks = [threading.Lock() for _ in forest.tiles]

    def of(self, number: int) -> Array:
        held = self._held.get(number)
        return self._spool.view(self._blocks[number]) if held is None else held

    def observe(self, sectors: Sequence[Sector]) -> None:
        session, beams = self._session, sum(sector.count for sector in sectors)
        session.each(self._observe_sector, _interleaved(sectors, session.plan.threads), beams)

    def _observe_sector(self, sector: Sector) -> None:
        scanner, index = Scanner(sector.scan_from_world, *self._beam), sector.index()
        near = np.empty(len(self._forest), np.int64)
        parents = np.arange(len(self._tile_nodes) // NODE)
        count = near_children(self._tile_nodes, 0, parents, scanner, index, near)
        lists = np.empty((2, self._session.plan.tile_points // 8 + 2 * LANES), np.int64)
        work, limits = work_arrays(), self._squared_tolerances
        waiting = near[:count].tolist()
        while waiting:
            # Rather than wait for a tile that another thread is writing, take the next.
            number = next((n for n in waiting if not self._locks[n].locked()), waiting[0])
            waiting.remove(number)
            with self._locks[number]:
                tree, states = self._forest.tree(number), self.of(number)
                self._finish(
                    partial(observe_tree, tree, scanner, index, limits, states, lists, work)
                )
            stop_if_cancelled()
        self._observe_overflowing(scanner, index, lists)

    def _observe_overflowing(self, scanner: Scanner, index: BeamIndex, lists: Array) -> None:
        station = np.abs(scanner.scan_from_world[:, 3]).max()
        numbers = np.flatnonzero(np.maximum(self._furthest, station) > SAFE_COORDINATE).tolist()
        if numbers:
            fan, limits = Fan.build(index), self._squared_tolerances
            for number in numbers:
                stop_if_cancelled()
                with self._locks[number]:
                    tree, states = self._forest.tree(number), self.of(number)
                    self._finish(
                        partial(observe_overflowing, tree, scanner, fan, limits, states, lists)
                    )

    def _finish(self, resume: Callable[[int], int]) -> None:
        """Call a kernel until it has no more to go on with."""
        first = 0
        while first := resume(first):
            stop_if_cancelled()


def _interleaved(sectors: Sequence[Sector], threads: int) -> list[Sector]:
    """Keep the threads far apart, so that they seldom want the same tile."""
    stretch = max(1, -(-len(sectors) // threads))
    return [sector for step in range(stretch) for sector in sectors[step::stretch]]
