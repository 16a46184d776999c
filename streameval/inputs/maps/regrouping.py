"""Stacks in Fortran order, which scatter each frame over the whole file, read just once."""

from dataclasses import replace

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import spans
from streameval.formats.binary import ColumnFile
from streameval.formats.maps.arrays import Planes
from streameval.formats.maps.stack import Stack

_PIECE_BYTES = 8 << 20


def regrouped(stack: Stack, session: Session) -> Stack:
    """The same stack, from a spool if its own file has no frame in one place."""
    planes = stack.open
    if not isinstance(planes, Planes) or not isinstance(planes.values, ColumnFile):
        return stack
    if stack.count == 1:
        return stack
    return replace(stack, open=replace(planes, values=_Regrouped(planes.values, session)))


class _Regrouped:
    """Each piece of the file has a few pixels of every frame, and is kept frame by frame."""

    def __init__(self, values: ColumnFile, session: Session) -> None:
        self._values, pixels = values, values.columns()
        self._spool = session.spool(len(values) * values.row_bytes, shares.REGROUPED)
        pieces = spans(len(pixels), max(1, _PIECE_BYTES // pixels.row_bytes))
        blocks = session.each(lambda piece: self._spool.append(pixels[slice(*piece)].T), pieces)
        self._addresses = np.array([block.address for block in blocks])
        self._sizes = np.array([block.size // len(values) for block in blocks])

    def __len__(self) -> int:
        return len(self._values)

    def plane(self, number: int) -> Array:
        transposed = np.empty(self._values.shape[:0:-1], self._values.dtype)
        self._spool.transfer(self._addresses + number * self._sizes, self._sizes, transposed)
        return transposed.T
