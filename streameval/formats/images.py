"""PNG, through Pillow, which is imported only when a picture is read or made."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming
from streameval.formats.files import file_size

MOST_PIXELS = 64_000_000


def png_pixels(path: FilePath) -> int:
    """The number of pixels, from the header alone."""
    with _opened(path) as image:
        return image.width * image.height


def read_png(path: FilePath) -> Array:
    """One channel as stored: uint8 or uint16. Colour is accepted only if it is all grey."""
    file_size(path)
    if png_pixels(path) > MOST_PIXELS:
        raise InputError(path, f"has more than the {MOST_PIXELS:,} pixels that a PNG may have")
    with _opened(path) as image:
        if image.mode in ("I;16", "L"):
            return np.asarray(image)
        colours = np.asarray(image.convert("RGB"))
    if (colours != colours[..., :1]).any():
        raise InputError(path, "is a colour picture; expected one channel of values")
    return colours[..., 0]


def png_bytes(pixels: Array) -> bytes:
    """From (height, width, 3) values between 0 and 255."""
    from PIL import Image

    stream = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(stream, "PNG", compress_level=3)
    return stream.getvalue()


@contextmanager
def _opened(path: FilePath) -> Iterator[Any]:
    from PIL import Image

    with blaming(path, "not a readable PNG", Exception), Image.open(path, formats=["PNG"]) as image:
        yield image
