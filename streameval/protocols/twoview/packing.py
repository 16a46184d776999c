"""A disparity map as ETH3D's site takes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from streameval.engine.runtime.budget import Plan
from streameval.formats.maps.pfm import pfm_bytes
from streameval.protocols.declaration import Packer
from streameval.protocols.twoview.pairs import read_disparity


def _check(path: Path, options: Mapping[str, Any], plan: Plan) -> None:
    read_disparity(path, "estimate")


def _write(inputs: Sequence[Path], options: Mapping[str, Any], plan: Plan, file: IO[bytes]) -> None:
    file.write(pfm_bytes(read_disparity(inputs[0], "estimate")))


PACKER = Packer(".pfm", ".zip", _check, _write)
