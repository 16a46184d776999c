"""Refusing clouds whose stated reference systems make distances between them meaningless."""

from typing import TYPE_CHECKING

from streameval.errors import InputError
from streameval.inputs.clouds.opening import OpenedSide
from streameval.inputs.clouds.settings import CloudSettings

if TYPE_CHECKING:
    from streameval.formats.clouds.crs import Crs

_REPROJECT = "reproject one of them"


def check_systems(reconstruction: OpenedSide, truth: OpenedSide, settings: CloudSettings) -> None:
    of_reconstruction, of_truth = _systems(reconstruction), _systems(truth)
    # Only a matrix can undo a stretch of x and y, and nothing corrects the truth.
    stretched = of_truth if settings.transform is not None else of_reconstruction + of_truth
    for name, system in stretched:
        if system.is_mercator:
            cause = "is in Web or World Mercator, whose metres shrink with latitude"
            raise InputError(name, f"{cause}; reproject it to a local system such as UTM")
    for systems in of_reconstruction, of_truth:
        _require_same(systems, systems, _REPROJECT)
    if settings.transform is None and not settings.cameras and not settings.icp:
        fix = f"{_REPROJECT}, or align with --transform, --cameras or --icp"
        _require_same(of_reconstruction, of_truth, fix)


def _systems(side: OpenedSide) -> list[tuple[str, "Crs"]]:
    """Each system that some part states, once, with that part's name."""
    stated = [(part.cloud.name, part.georeference.crs) for part in reversed(side.parts)]
    return list({id(crs): (name, crs) for name, crs in stated if crs}.values())


def _require_same(some: list[tuple[str, "Crs"]], others: list[tuple[str, "Crs"]], fix: str) -> None:
    for name, system in some:
        for other_name, other in others:
            if labels := system.difference(other):
                cause = f"is in {labels[0]}, but {other_name} is in {labels[1]}"
                raise InputError(name, f"{cause}; {fix}")
