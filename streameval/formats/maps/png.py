"""A map as the grey values of a PNG."""

from streameval.formats.maps.stack import Hints, Map, Stack
from streameval.formats.png import png_size, read_png


def open_png(path: str, _: Hints) -> Stack:
    shape, held = png_size(path)
    return Stack(path, shape, lambda _: Map(path, read_png(path)), opening_bytes=held)
