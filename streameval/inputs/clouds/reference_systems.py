"""Refusing clouds whose stated reference systems make distances between them meaningless."""

from typing import TYPE_CHECKING

from streameval.errors import InputError
from streameval.inputs.clouds.placing import Input
from streameval.inputs.clouds.settings import CloudSettings

if TYPE_CHECKING:
    from streameval.formats.clouds.crs import Crs

_REPROJECT = "reproject one of them"


def check_systems(reconstruction: Input, truth: Input, settings: CloudSettings) -> None:
    ours, theirs = _systems(reconstruction), _systems(truth)
    # Only a matrix can undo a stretch of x and y, and nothing corrects the truth.
    stretched = theirs if settings.transform is not None else ours + theirs
    for name, system in stretched:
        if system.is_mercator:
            cause = "is in Web or World Mercator, whose metres shrink with latitude"
            raise InputError(name, f"{cause}; reproject it to a local system such as UTM")
    for side in ours, theirs:
        _require_same(side, side, _REPROJECT)
    if settings.transform is None and not settings.cameras and not settings.icp:
        _require_same(ours, theirs, f"{_REPROJECT}, or align with --transform, --cameras or --icp")


def _systems(given: Input) -> list[tuple[str, "Crs"]]:
    """Each system that some part states, once, with that part's name."""
    found = {id(part.place.crs): part for part in reversed(given.parts)}
    return [(part.cloud.name, part.place.crs) for part in found.values() if part.place.crs]


def _require_same(some: list[tuple[str, "Crs"]], others: list[tuple[str, "Crs"]], fix: str) -> None:
    for name, system in some:
        for other_name, other in others:
            if labels := system.difference(other):
                cause = f"is in {labels[0]}, but {other_name} is in {labels[1]}"
                raise InputError(name, f"{cause}; {fix}")
