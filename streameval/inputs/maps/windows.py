"""The parts of a prediction and of its truth that show the same."""

from typing import NamedTuple

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.maps.stack import Map

_CLEARLY_OBLONG = 1.2


class Window(NamedTuple):
    """A rectangle of pixels."""

    top: int
    left: int
    shape: tuple[int, int]

    @classmethod
    def centred(cls, shape: tuple[int, int], aspect: float) -> "Window":
        """The largest in the middle of `shape` whose height is `aspect` times its width."""
        height = max(1, min(shape[0], round(shape[1] * aspect)))
        width = max(1, min(shape[1], round(shape[0] / aspect)))
        return cls((shape[0] - height) // 2, (shape[1] - width) // 2, (height, width))

    def of(self, values: Array) -> Array:
        return values[self.top : self.top + self.shape[0], self.left : self.left + self.shape[1]]


def aspect_of(shape: tuple[int, int]) -> float:
    height, width = shape
    return height / width


def shared_windows(prediction: Map, truth: Map, shown: str | None) -> tuple[Window, Window]:
    """The prediction's and the truth's. `shown` is the option `prediction_window`."""
    aspect, true_aspect = aspect_of(prediction.shape), aspect_of(truth.shape)
    wider, taller = sorted([aspect, true_aspect])
    if shown is None and wider < 1 / _CLEARLY_OBLONG and taller > _CLEARLY_OBLONG:
        cause = f"has shape {prediction.shape} and the truth {truth.shape}"
        raise InputError(prediction.name, f"{cause}; is one of them transposed?")
    return (
        Window.centred(prediction.shape, true_aspect if shown == "pad" else aspect),
        Window.centred(truth.shape, aspect if shown == "crop" else true_aspect),
    )
