"""The two voxel grids over a tiling: each point's key, and the order of the keys."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import padded
from streameval.engine.search.tree import Tree
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.spool import ALIGNMENT, Block
from streameval.engine.storage.tiles import Tile, Tiling
from streameval.engine.voxels import kernels

_SHIFTS = 0, 0.5  # in cells
_FURTHEST_CELL = np.float32(1e38)  # cells beyond it, even infinite ones, count as this one
_EXACT_IN_FLOAT32 = 1 << 24


class Keys(NamedTuple):
    keys: Array
    box: Array  # the cells at the corners of the points' box
    layout: kernels.KeyLayout


@dataclass(frozen=True)
class Grid:
    regions: Array  # of the tiling
    per_metre: np.float32
    shift: np.float32

    def cells(self, coordinates: Array) -> Array:
        with np.errstate(over="ignore"):
            cells = np.floor(coordinates * self.per_metre + self.shift)
        return np.minimum(np.maximum(cells, -_FURTHEST_CELL), _FURTHEST_CELL)

    def keys(
        self, tile: Tile, tree: Tree, states: Array, state_bits: int, unobserved: int
    ) -> Keys | None:
        """None if strays make a box of cells too large to number its voxels."""
        # A region that was cut into several tiles has no inside.
        region = self.regions[tile.region] if tile.whole else np.zeros(6, np.float32)
        box, region = self.cells(np.array([tree.box, region]))
        layout = _layout(box.tolist(), state_bits, unobserved)
        if layout is None:
            return None
        # Border keys reach twice `on_border`. Narrow keys sort twice as fast.
        keys = np.empty(len(states), np.int32 if layout.on_border < 1 << 30 else np.int64)
        count = kernels.encode(
            tree.size, tree.points, states, self.per_metre, self.shift, box, region, layout, keys
        )
        return Keys(keys[:count], box, layout)


def grids(tiling: Tiling, voxel_size: float) -> list[Grid]:
    per_metre = np.float32(1 / float(np.float32(voxel_size)))
    return [Grid(tiling.partition.regions, per_metre, np.float32(shift)) for shift in _SHIFTS]


def _layout(box: list[float], state_bits: int, unobserved: int) -> kernels.KeyLayout | None:
    x_cells, y_cells, z_cells = (int(box[axis + 3] - box[axis]) + 1 for axis in range(3))
    on_border = (x_cells * y_cells * z_cells) << state_bits
    overflows = 2 * on_border >= 1 << 63
    is_inexact = max(x_cells, y_cells, z_cells) > _EXACT_IN_FLOAT32
    is_clipped = max(map(abs, box)) >= _FURTHEST_CELL
    if overflows or is_inexact or is_clipped:
        return None
    return kernels.KeyLayout(y_cells, z_cells, state_bits, unobserved, on_border)


class VoxelOrders:
    """For each tree of a forest and each grid, the order that brings a voxel's points together."""

    def __init__(self, session: Session, storage: Storage, forest: Forest, voxel_size: float):
        self._forest, self._grids = forest, grids(forest.tiling, voxel_size)
        self._spool = storage.spool(4 * len(_SHIFTS) * forest.count + ALIGNMENT * len(forest))
        self._blocks = session.each(self._keep, range(len(forest)))

    def of(self, number: int) -> Array | None:
        block = self._blocks[number]
        return self._spool.view(block) if block else None

    def _keep(self, number: int) -> Block | None:
        """Sorting keys with a row in place of the state is twice as fast as `argsort`."""
        tile, tree = self._forest.tiles[number], self._forest.tree(number)
        rows, row_bits = np.arange(padded(tree.size), dtype=np.uint32), tree.size.bit_length()
        orders = np.empty((len(self._grids), tree.size), np.uint32)
        for grid, order in zip(self._grids, orders, strict=True):
            if (found := grid.keys(tile, tree, rows, row_bits, len(rows))) is None:
                return None
            found.keys.sort()
            order[:] = found.keys & ((1 << row_bits) - 1)
        return self._spool.append(orders)
