"""Tanks and Temples' F-score: both sides cropped and thinned, and one threshold per scene."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from streameval.datasets.tanks_and_temples import TAU
from streameval.errors import UsageError
from streameval.protocols.distance.recipe import Recipe
from streameval.results import name_of

if TYPE_CHECKING:
    from streameval.inputs.clouds.opening import OpenedSide
    from streameval.protocols.distance.measure import BothWays, Measure
    from streameval.protocols.distance.settings import DistanceSettings
    from streameval.protocols.distance.steps import Prepared, Steps


class TanksAndTemples(Recipe):
    options = ("tau",)

    def defaults(self, settings: DistanceSettings) -> DistanceSettings:
        if settings.tolerances is not None:
            raise UsageError("tanks-and-temples has one threshold; use tau, not tolerances")
        if settings.mesh == "sample" and settings.sample_spacing is None:
            raise UsageError("sampling a mesh under tanks-and-temples needs sample_spacing")
        return settings.with_defaults(mesh="vertices")

    def for_scene(self, settings: DistanceSettings, truth: Any) -> DistanceSettings:
        """The threshold comes from the scene's name, and the crop from beside its cloud."""
        path = Path(name_of(truth, "truth"))
        scene = path.stem.lower()
        if settings.tau is None and scene not in TAU:
            raise UsageError(f"{path} is none of {', '.join(TAU)}; give its threshold with --tau")
        crop = path.parent / f"{path.stem}.json"
        if crop.is_file() and not settings.crop_box:
            settings = settings.with_defaults(crop=str(crop))
        return settings.with_defaults(tau=TAU.get(scene))

    def tolerances(self, settings: DistanceSettings) -> tuple[float, ...]:
        return (_tau(settings),)

    def prepare_truth(self, steps: Steps, truth: OpenedSide) -> Prepared:
        points = steps.place(truth)
        points = steps.crop(points)
        points = steps.thin(points, voxel_size=_tau(steps.settings) / 2)
        return steps.index(points)

    def prepare_reconstruction(
        self, steps: Steps, reconstruction: OpenedSide, truth: Prepared
    ) -> Prepared:
        points = steps.place_aligned(reconstruction, truth)
        points = steps.crop(points)
        points = steps.thin(points, voxel_size=_tau(steps.settings) / 2)
        return steps.index(points)

    def measure(self, measure: Measure, reconstruction: Prepared, truth: Prepared) -> BothWays:
        to_truth = measure(reconstruction, truth, strict=True)
        from_truth = measure(truth, reconstruction, strict=True)
        return to_truth, from_truth


def _tau(settings: DistanceSettings) -> float:
    assert settings.tau is not None  # since `for_scene`
    return settings.tau
