"""What every camera reader provides, besides the poses."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeAlias

from streameval.aliases import Array
from streameval.errors import blaming
from streameval.formats.files import files_in
from streameval.geometry.camera import pinhole
from streameval.geometry.lenses import Lens

Shape: TypeAlias = tuple[int, int]  # height, width
PICTURES = (".png", ".jpg", ".jpeg")


class Calibration(NamedTuple):
    lens: Lens
    shape: Shape | None  # None where the files do not say


def from_matrix(matrix: Array, shape: Shape | None) -> Calibration:
    """For formats whose size is inferred from other files, which may have been rescaled."""
    lens = pinhole(matrix)
    if shape and not (0.3 < lens.cy / shape[0] < 0.7 and 0.3 < lens.cx / shape[1] < 0.7):
        shape = None
    return Calibration(lens, shape)


def pictures_in(folders: Iterable[Path]) -> list[Path]:
    return [path for it in folders if it.is_dir() for path in files_in(it, PICTURES)]


def picture_shape(candidates: Iterable[Path]) -> Shape | None:
    """Of the first that exists."""
    from PIL import Image

    for path in filter(Path.is_file, candidates):
        with blaming(path, "not a readable picture", Exception), Image.open(path) as image:
            return image.height, image.width
    return None
