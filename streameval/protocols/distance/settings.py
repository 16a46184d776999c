"""The options of `distance`. This module is light, so that `--help` is quick."""

from typing import Annotated, Literal, Self

from streameval.errors import UsageError
from streameval.inputs.clouds.settings import ETH3D_TOLERANCES, CloudSettings, Spacing
from streameval.settings import about


class DistanceSettings(CloudSettings, frozen=True, kw_only=True):
    protocol: Annotated[
        Literal["plain", "tanks-and-temples"], about("Whose scoring rules to follow.")
    ] = "plain"
    tau: Annotated[
        Spacing | None,
        about("Tanks and Temples' threshold. [default: by the truth's name]", per_scene=True),
    ] = None
    normals: Annotated[bool, about("Also measure normal consistency.")] = False

    def completed(self) -> Self:
        if self.protocol == "plain":
            if self.tau is not None:
                raise UsageError("tau belongs to the protocol tanks-and-temples; use tolerances")
            settings = super().completed()
            smallest = min(filter(None, settings.tolerances or ()), default=ETH3D_TOLERANCES[0])
            return settings.with_defaults(sample_spacing=smallest / 2)
        if self.tolerances is not None:
            raise UsageError("tanks-and-temples has one threshold; use tau, not tolerances")
        if self.mesh == "sample" and self.sample_spacing is None:
            raise UsageError("sampling a mesh under tanks-and-temples needs sample_spacing")
        return super().completed().changed(tolerances=None, mesh=self.mesh or "vertices")
