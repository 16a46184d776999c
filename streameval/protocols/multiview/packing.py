"""A reconstruction as ETH3D's site takes it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from streameval.engine.runtime.budget import Plan
from streameval.errors import InputError
from streameval.protocols.declaration import Packer
from streameval.protocols.multiview.scored_points import count_non_finite, write_scored_points
from streameval.protocols.multiview.settings import MultiviewSettings


def _check(path: Path, options: Mapping[str, Any], plan: Plan) -> None:
    if count := count_non_finite(path, MultiviewSettings.resolve(options), plan):
        raise InputError(path, f"has {count:,} non-finite points")


def _write(inputs: Sequence[Path], options: Mapping[str, Any], plan: Plan, file: IO[bytes]) -> None:
    reconstruction, truth = inputs
    write_scored_points(reconstruction, truth, MultiviewSettings.resolve(options), plan, file)


PACKER = Packer(".ply", ".7z", _check, _write)
