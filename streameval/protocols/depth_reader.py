"""One frame's prediction and truth, in metres and at the truth's size, band by band."""

import numpy as np

from streameval.aliases import Array
from streameval.engine.sources import spans
from streameval.errors import InputError
from streameval.formats.maps import Map
from streameval.geometry.resizing import resized_rows
from streameval.protocols.depth_frames import View
from streameval.protocols.depth_settings import DepthSettings

_BAND_PIXELS = 1 << 19


class FrameReader:
    def __init__(self, view: View, settings: DepthSettings) -> None:
        self._settings, self._truth = settings, view.truth.open()
        self._predictions = [prediction.open() for prediction, _ in view.layers]
        self._confidences = [confidence.open() for _, confidence in view.layers if confidence]
        self.shape, first = self._truth.shape, self._predictions[0]
        for other in self._predictions + self._confidences:
            if other.shape != first.shape:
                raise InputError(
                    other.name, f"has shape {other.shape}, but {first.name} has {first.shape}"
                )
        aspects = sorted(height / width for height, width in (first.shape, self.shape))
        if aspects[0] < 1 / 1.2 and aspects[1] > 1.2:
            cause = f"has shape {first.shape} and the truth {self.shape}"
            raise InputError(first.name, f"{cause}; is one of them transposed?")
        ours = np.prod(first.shape) * (1 + 3 * len(self._confidences))
        largest = max(int(np.prod(self.shape)), int(ours))
        self.bands = spans(self.shape[0], max(1, self.shape[0] * _BAND_PIXELS // largest))

    def read(self, rows: tuple[int, int]) -> tuple[Array, Array]:
        """Flat float32 arrays. The prediction is not finite where it is missing."""
        settings, shape = self._settings, self._predictions[0].shape
        ours = resized_rows(self._prediction, shape, self.shape, rows, settings.resize or "")
        theirs = _in_metres(self._truth, rows, settings.truth_scale, "--truth-scale or --dataset")
        return ours.reshape(-1), theirs.reshape(-1)

    def _prediction(self, start: int, stop: int) -> Array:
        scale = self._settings.prediction_scale
        parts = [
            _in_metres(one, (start, stop), scale, "--prediction-scale") for one in self._predictions
        ]
        if self._settings.prediction_kind == "depth":  # zero is how files say "no depth"
            parts = [part if part.all() else np.where(part == 0, np.nan, part) for part in parts]
        if not self._confidences:
            return parts[0]
        weights = np.array([stored.rows(start, stop) for stored in self._confidences], np.float64)
        for stored, weight in zip(self._confidences, weights, strict=True):
            if (weight < 0).any():
                raise InputError(stored.name, "holds a negative confidence")
        usable = np.isfinite(parts) & np.isfinite(weights)
        weights[~usable] = 0
        with np.errstate(invalid="ignore"):
            mean = (weights * np.where(usable, parts, 0)).sum(axis=0) / weights.sum(axis=0)
        return mean.astype(np.float32)


def _in_metres(stored: Map, rows: tuple[int, int], scale: float | None, option: str) -> Array:
    if scale is None and stored.is_integer:
        raise InputError(stored.name, f"holds integers of unknown scale; give {option}")
    with np.errstate(over="ignore", invalid="ignore"):
        if scale in (None, 1):
            return np.require(stored.rows(*rows), np.float32, ["C", "A", "W"])
        return np.divide(stored.rows(*rows), scale, dtype=np.float32, order="C")
