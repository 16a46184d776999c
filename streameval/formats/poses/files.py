"""What every pose reader is given."""

import codecs
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.formats.files import read_bytes, suffix


@dataclass(frozen=True)
class PoseFiles:
    """One file with all poses, or several of one kind with a pose each."""

    name: str  # the file, or else the folder
    paths: list[Path]
    stated_format: str | None = None  # by the user

    @property
    def is_single(self) -> bool:
        return len(self.paths) == 1

    @property
    def suffix(self) -> str:
        return suffix(self.paths[0])

    @property
    def frame_names(self) -> Array:
        return np.array([path.name for path in self.paths])

    @cached_property
    def head(self) -> bytes:
        return read_bytes(self.name if self.is_single else self.paths[0], 256).removeprefix(
            codecs.BOM_UTF8
        )
