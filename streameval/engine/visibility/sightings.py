"""Counting the cameras that see each point, and the depth maps of those seen often enough."""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.storage.spool import Block
from streameval.engine.visibility.bands import HIDDEN, ImageBand, bands_of
from streameval.engine.visibility.locating import locate
from streameval.engine.visibility.pieces import GROUP, Pieces
from streameval.geometry.camera import Camera

MOST_SIGHTINGS = 255  # counts stop here
_TOLERANCE = np.float32(0.01)  # metres behind the occlusion depth
_BAND_PIXELS = 16  # for each of a tile's points: a band's buffers then take a tile's memory
_SEEN = np.dtype([("group", np.int64), ("bits", np.uint8, GROUP // 8)])
# A camera's masked pixels, as booleans of its height and width.
Masks: TypeAlias = Callable[[Camera], Array | None]


class Occluder(Protocol):
    def depths(self, bands: Sequence[ImageBand]) -> Iterator[Array]:
        """For each band of one image, a buffer with the depth of the nearest surface."""


class Sightings:
    """Without an `occluder`, a camera sees all that projects into its image.

    With one, the rules are ETH3D's. Only if it `remembers` can there be depth maps.
    """

    def __init__(
        self,
        session: Session,
        points: Pieces,
        cameras: Sequence[Camera],
        occluder: Occluder | None,
        masks: Masks | None = None,
        remembers: bool = False,
    ) -> None:
        self._session, self._points, self._cameras = session, points, cameras
        self._occluder, self._masks, self._remembers = occluder, masks, remembers
        self._spool = session.spool(share=shares.SIGHTINGS)
        shapes = [(piece.columns.shape[0], GROUP) for piece in points.all]
        self._counts = [self._spool.append(np.zeros(shape, np.uint8)) for shape in shapes]
        self._locks = [threading.Lock() for _ in shapes]
        outcomes = session.each(self._observe, cameras, work=len(cameras))
        self.seen = [seen for seen, _ in outcomes]  # points, by each camera
        self._records = [records for _, records in outcomes]

    def counts(self, piece: int) -> Array:
        """In the piece's own order."""
        return self._spool.view(self._counts[piece]).reshape(-1)[: self._points.all[piece].count]

    def depth_bands(self, camera: int, least: int) -> Iterator[tuple[ImageBand, Array]]:
        """Of the points that `least` cameras see, this one among them. Infinite where none is."""
        records = self._records[camera]
        for band in self._bands(self._cameras[camera]):
            stop_if_cancelled()
            depth = band.buffer(np.inf)
            for _, piece, address, length in records[records[:, 0] == band.top].tolist():
                seen = self._spool.view(Block(address, (length,), _SEEN))
                sight = self._points.sight(band, piece, seen["group"].copy())
                places, depths, _ = locate(band, sight, self._occluder is not None)
                flags = np.unpackbits(seen["bits"], axis=1)
                counts = self._spool.view(self._counts[piece])
                _mark(places, depths, sight.groups, flags, counts, least, depth)
            yield band, band.pixels(depth)

    def _bands(self, camera: Camera) -> list[ImageBand]:
        return bands_of(camera, _BAND_PIXELS * self._session.plan.tile_points)

    def _observe(self, camera: Camera) -> tuple[int, Array]:
        """How many points it sees; and rows of band, piece, address and length that say which."""
        total, records = 0, []
        for band, depth in self._occlusion(camera):
            for sight in self._points.touching(band):
                stop_if_cancelled()
                places, depths, _ = locate(band, sight, self._occluder is not None)
                flags = np.empty((len(sight.groups), GROUP), np.uint8)
                _test(places, depths, depth, flags.reshape(-1))
                total += (seen := self._count(sight.number, sight.groups, flags))
                if seen and self._remembers:
                    block = self._spool.append(_packed(sight.groups, flags))
                    records.append((band.top, sight.number, block.address, *block.shape))
        return total, np.array(records, np.int64).reshape(-1, 4)

    def _occlusion(self, camera: Camera) -> Iterator[tuple[ImageBand, Array]]:
        bands, masked = self._bands(camera), self._masks(camera) if self._masks else None
        clear = (band.buffer(np.inf) for band in bands)
        depths = self._occluder.depths(bands) if self._occluder else clear
        for band, depth in zip(bands, depths, strict=True):
            if masked is not None:
                band.pixels(depth)[masked[band.top : band.bottom]] = HIDDEN
            yield band, depth

    def _count(self, piece: int, groups: Array, flags: Array) -> int:
        flags[-1, self._points.all[piece].count - groups[-1] * GROUP :] = 0  # the filling
        with self._locks[piece]:
            return _add(groups, flags, self._spool.view(self._counts[piece]))


def _packed(groups: Array, flags: Array) -> Array:
    rows = np.empty(len(groups), _SEEN)
    rows["group"], rows["bits"] = groups, np.packbits(flags, axis=1)
    return rows[rows["bits"].any(axis=1)]


@kernel
def _test(places: Array, depths: Array, occlusion: Array, flags: Array) -> None:
    for item in range(len(places)):
        flags[item] = occlusion[places[item]] + _TOLERANCE >= depths[item]


@kernel
def _add(groups: Array, flags: Array, counts: Array) -> int:
    total = 0
    for number in range(len(groups)):
        own, seen = counts[groups[number]], flags[number]
        for slot in range(GROUP):
            own[slot] += seen[slot] & (own[slot] < MOST_SIGHTINGS)
            total += int(seen[slot])
    return total


@kernel
def _mark(
    places: Array, depths: Array, groups: Array, flags: Array, counts: Array, least: int, out: Array
) -> None:
    for number in range(len(groups)):
        own, seen = counts[groups[number]], flags[number]
        for slot in range(GROUP):
            item = np.uint64(number * GROUP + slot)
            if seen[slot] and own[slot] >= least:
                out[places[item]] = min(out[places[item]], depths[item])
