"""A reconstruction and its truth in one frame: how both cloud protocols begin and end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import Source
from streameval.errors import InputError
from streameval.inputs.clouds.alignment import Alignment, load_aligned
from streameval.inputs.clouds.diagnosis import input_warnings
from streameval.inputs.clouds.low_scores import low_score_warnings
from streameval.inputs.clouds.placing import ZERO, Crop, Input, Placed, load
from streameval.inputs.clouds.reference_systems import check_systems
from streameval.inputs.clouds.settings import CloudSettings


@dataclass(frozen=True)
class CloudPair:
    session: Session
    given: Input
    true: Input
    ours: Placed
    theirs: Placed
    alignment: Alignment | None
    crop: Crop

    @classmethod
    def load(
        cls, session: Session, given: Input, true: Input, settings: CloudSettings, scans: bool
    ) -> "CloudPair":
        """A truth of `scans` is never sampled, even if it has faces."""
        check_systems(given, true, settings)
        crop = Crop(settings)
        with session.phase("reading"):
            theirs = load(session, true, None if scans else settings)
            ours, alignment = load_aligned(session, given, true, theirs, settings)
        return cls(session, given, true, ours, theirs, alignment, crop)

    def points(self, side: Placed, dtype: Any, origin: Array = ZERO) -> list[Source]:
        return self.crop.applied(side.in_world(dtype, origin), origin)

    def require_truth(self, count: int) -> None:
        if not count:
            where = " in the crop" if self.crop else ""
            if excluded := sum(part.cloud.excluded for part in self.true.parts):
                where += f", after {excluded:,} were left out as withheld or for their class"
            raise InputError(self.true.name, f"has no finite points{where}")

    def described(
        self, scored: Sequence[int], finest: float, scores_are_low: bool, warnings: list[str]
    ) -> dict[str, Any]:
        """The fields of a result that are about the inputs, of which `scored` points counted."""
        sides = {"reconstruction": (self.given, self.ours), "truth": (self.true, self.theirs)}
        summaries, found = {}, list[str]()
        for (role, (given, placed)), count in zip(sides.items(), scored, strict=True):
            summaries[role] = self.crop.summary(self.session, given, placed, count)
            found += _reading_warnings(given)
            found += input_warnings(given, placed, summaries[role], finest)
        if scores_are_low:
            ours, theirs = sides.values()
            found += low_score_warnings(self.session, ours, theirs, bool(self.alignment))
        return summaries | {
            "inputs": {role: given.name for role, (given, _) in sides.items()},
            "warnings": (*found, *warnings),
            "alignment": self.alignment,
        }


def _reading_warnings(given: Input) -> list[str]:
    """One for the whole input, since its tiles are likely to be alike."""
    return [warning for part in given.parts for warning in part.cloud.warnings][:1]
