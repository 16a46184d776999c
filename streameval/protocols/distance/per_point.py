"""Handing each point's distance to the user, in a file or in an array."""

from typing import TypeAlias

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.storage.sources import are_finite, row_count
from streameval.engine.storage.tiles import PointValues
from streameval.errors import UsageError
from streameval.inputs.clouds.placing import ZERO
from streameval.pictures.error_clouds import FieldFile, write_points

Target: TypeAlias = FieldFile | Array


class PerPoint:
    """Gathers a forest's values tile by tile. Without a target it does nothing."""

    def __init__(self, session: Session, forest: Forest, target: Target | None) -> None:
        self._session, self._forest, self._target = session, forest, target
        if isinstance(target, np.ndarray):
            _require_fit(target, row_count(forest.tiling.sources))
        if target is not None:
            dtype = np.float32 if isinstance(target, FieldFile) else np.float64
            self._values = PointValues(session, forest.tiling, dtype)

    def set(self, number: int, values: Array) -> None:
        if self._target is not None:
            self._values.set(self._forest.tiles[number], self._forest.order(number), values)

    def deliver(self) -> list[str]:
        """Returns warnings."""
        if self._target is None:
            return []
        with self._session.phase("writing"):
            if isinstance(self._target, FieldFile):
                return write_points(self._session, self._values, ZERO, [self._target])
            self._fill(self._target)
        return []

    def _fill(self, array: Array) -> None:
        array[:] = np.nan
        for number, run in enumerate(self._forest.tiling.runs):
            here, array = array[: run.stop - run.start], array[run.stop - run.start :]
            here[are_finite(run.read())] = self._values.run(number)[1]


def _require_fit(array: Array, rows: int) -> None:
    if array.shape != (rows,) or array.dtype.kind != "f" or not array.flags.writeable:
        raise UsageError(
            f"an array for distances must be writable floats of shape ({rows},), one for each "
            f"point; this is {array.dtype} of shape {array.shape}"
        )
